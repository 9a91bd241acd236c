package schedule

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/monitor"
	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/connector/internal/verify"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

const (
	recordID = snapshot.ReservedPrefix + "verify"
	// version is the first of this format. The first release takes any record of
	// version 1 for a snapshot request. It reports and removes all others.
	version = 2

	// groupSize is how many tables are compared together, and so read a shared topic once.
	groupSize = 32
	// maxTries is how often one table is attempted in a pass.
	maxTries = 5
	// firstRest follows an attempt that did not finish, and doubles with each.
	firstRest = time.Minute
	// listedTables bounds a report.
	listedTables = 50
)

// record is the stored state of a schedule.
//
// An attempt is stored before it begins, so a process that keeps restarting rests between
// attempts. Its result is stored with the place that it has reached, so such a process still
// gets through the tables. A table that no attempt finishes is reported, and holds up no other.
type record struct {
	Version int                   `json:"version"`
	Pass    *pass                 `json:"pass,omitempty"`
	Last    *monitor.VerifyReport `json:"last,omitempty"`
}

// pass goes through the tables in the order of their names.
type pass struct {
	Report monitor.VerifyReport `json:"report"`
	// After is the last table that is done.
	After string `json:"after,omitempty"`
	// Tries counts the attempts since then. Tried is when the last of them began or failed.
	Tries int       `json:"tries,omitempty"`
	Tried time.Time `json:"tried,omitzero"`
	// Singly says that an attempt has not finished, so that tables now go one at a time.
	Singly bool `json:"singly,omitempty"`
}

// parseRecord takes a record that is absent or damaged for a new one, which only costs an early pass.
func parseRecord(body []byte) (r record, err error) {
	if err := json.Unmarshal(body, &r); r.Version > version {
		return record{}, fmt.Errorf("the schedule has version %d and this Millrace reads up to %d: run the newer Millrace that wrote it",
			r.Version, version)
	} else if err != nil || r.Version < version {
		return record{Version: version}, nil
	}
	return r, nil
}

// due returns when the next attempt may begin.
func (r *record) due(every time.Duration, now time.Time) time.Time {
	var due time.Time
	switch {
	case r.Pass != nil && r.Pass.Tries > 0:
		due = r.Pass.Tried.Add(min(firstRest<<min(r.Pass.Tries-1, maxTries), every))
	case r.Pass == nil && r.Last != nil:
		// A pass that takes longer than the interval must still leave the source a pause.
		due = slices.MaxFunc([]time.Time{r.Last.Began.Add(every), r.Last.Finished.Add(every / 10)}, time.Time.Compare)
	}
	if due.Before(now) || due.After(now.Add(2*every)) { // the latter is from a wrong clock
		return now
	}
	return due
}

// begin notes an attempt, and returns its tables. If there are none, the pass has finished.
func (r *record) begin(sorted []change.TableName, now time.Time) []change.TableName {
	if r.Pass == nil {
		r.Pass = &pass{Report: monitor.VerifyReport{Began: now}}
	}
	p := r.Pass
	left := slices.DeleteFunc(slices.Clone(sorted), func(name change.TableName) bool { return name.String() <= p.After })
	p.Singly = p.Singly || p.Tries > 0
	if p.Tries >= maxTries && len(left) > 0 {
		note := fmt.Sprintf("%d attempts have failed or were interrupted; the log has the errors", p.Tries)
		p.done(left[:1], []verify.Result{{Table: left[0], Verdict: verify.Unproven, Notes: []string{note}}})
		left = left[1:]
	}
	if len(left) == 0 {
		p.Report.Finished = now
		r.Pass, r.Last = nil, &p.Report
		return nil
	}
	p.Tries, p.Tried = p.Tries+1, now
	if p.Singly {
		return left[:1]
	}
	return left[:min(len(left), groupSize)]
}

// done takes the results of an attempt.
func (p *pass) done(tables []change.TableName, results []verify.Result) {
	p.After, p.Tries, p.Tried = tables[len(tables)-1].String(), 0, time.Time{}
	report := &p.Report
	for _, result := range results {
		keys := monitor.VerifyKeys{
			Missing: result.Missing, Stale: result.Stale, Extra: result.Extra, Unowned: result.Unowned, Repairs: result.Repairs,
		}
		report.Missing, report.Stale, report.Extra = report.Missing+keys.Missing, report.Stale+keys.Stale, report.Extra+keys.Extra
		report.Unowned, report.Repairs = report.Unowned+keys.Unowned, report.Repairs+keys.Repairs
		switch result.Verdict {
		case verify.Equal:
			report.Equal++
			continue
		case verify.Skipped:
			report.Skipped++
			continue
		case verify.Different:
			report.Different++
		default:
			report.Unproven++
		}
		if len(report.Tables) < listedTables {
			report.Tables = append(report.Tables, monitor.VerifiedTable{
				Sink: result.Sink, Table: result.Table.String(), Verdict: result.Verdict, VerifyKeys: keys, Notes: result.Notes,
			})
		}
	}
}
