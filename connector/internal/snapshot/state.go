// Package snapshot copies tables into a running stream, in chunks and without row locks.
// pipeline.Copier explains why the result is consistent; this package does the reading and tracks
// the progress.
package snapshot

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/versioned"
)

const (
	// stateVersion is written only for a State with sweeps, which a reader of version 1 would lose.
	stateVersion = 2
	// remembered bounds the length of State's Handled, Failures and Gaps.
	remembered = 32
)

// State is one destination's Checkpoint.Snapshot. It is stored with every batch,
// so it lists no tables: a job goes through them in name order and keeps a cursor.
type State struct {
	Version int `json:"version"`
	// Jobs are done in order, but a job whose table is postponed goes to the back.
	Jobs []Job `json:"jobs,omitempty"`
	// Sweeps are done beside the jobs.
	Sweeps []Sweep `json:"sweeps,omitempty"`
	// Copied is the scope whose tables have, or have had, a job. It is set if the stream began with
	// a snapshot. Tables that are later added to the scope then get a job too.
	Copied *Scope `json:"copied,omitempty"`
	// Handled has the ids of the latest requests, which may still be in a mailbox.
	Handled  []string  `json:"handled,omitempty"`
	Failures []Failure `json:"failures,omitempty"`
	Gaps     []Gap     `json:"gaps,omitempty"`
}

// Job is a snapshot of some tables.
type Job struct {
	ID string `json:"id"`
	// The job covers the captured tables that are in Scope and not in Except, or just the table
	// Only.
	Scope  Scope            `json:"scope,omitzero"`
	Except *Scope           `json:"except,omitempty"`
	Only   change.TableName `json:"only,omitzero"`
	// Chosen, if set, narrows those to the tables of snapshot.tables, whose conditions then apply.
	Chosen []string `json:"chosen,omitempty"`
	// Where is an SQL condition on the rows.
	Where string `json:"where,omitempty"`
	// Keys, if set, names the rows. Those that do not exist are sent as deletions.
	Keys []Key `json:"keys,omitempty"`
	// First is true if the destination has no earlier snapshot to keep up to date.
	First bool `json:"first,omitempty"`

	// Table is the current table; all tables before it are done. Its rows are delivered up to
	// After, a key whose shape is KeyShape.
	Table    change.TableName `json:"table,omitzero"`
	After    Key              `json:"after,omitempty"`
	KeyShape string           `json:"key_shape,omitempty"`
	// Rows is the number of the table's rows copied so far. Estimate is the server's estimate of
	// the total.
	Rows     uint64 `json:"rows,omitempty"`
	Estimate uint64 `json:"estimate,omitempty"`
	// Owes is true if rows whose key changed had not been sent yet. See pipeline.MovedRows.
	Owes bool `json:"owes,omitempty"`
	// Waits says why the job could not continue when it was last tried.
	Waits string `json:"waits,omitempty"`

	// due is when to try again, if the last try was in this run.
	due   time.Time
	moved *pipeline.MovedRows
	has   func(change.TableName) bool
	// reading is true while the single SELECT of a table with no key is running.
	reading bool
}

// Failure is a requested job that was abandoned.
type Failure struct {
	ID    string           `json:"id"`
	Table change.TableName `json:"table"`
	Error string           `json:"error"`
}

// Gap is a skipped range of the binlog that a new snapshot replaces.
type Gap struct {
	From    string    `json:"from"`
	To      string    `json:"to"`
	GivenUp time.Time `json:"given_up"`
}

// ParseState reads a Checkpoint.Snapshot, which may be empty.
func ParseState(stored json.RawMessage) (*State, error) {
	s := &State{}
	if len(stored) == 0 {
		return s, nil
	}
	err := json.Unmarshal(stored, s)
	if err := versioned.Check("the stored snapshot progress", s.Version, stateVersion); err != nil {
		return nil, err
	}
	for i := range s.Jobs {
		err = cmp.Or(err, s.Jobs[i].compile())
	}
	if err == nil && s.Version < 1 {
		err = errors.New("it lacks a version")
	}
	if err != nil {
		return nil, fmt.Errorf("the stored snapshot progress is damaged: %w", err)
	}
	return s, nil
}

// Marshal returns nil for a stream that never had a snapshot.
func (s *State) Marshal() json.RawMessage {
	if s.Copied == nil && len(s.Jobs)+len(s.Sweeps)+len(s.Handled)+len(s.Failures) == 0 {
		return nil
	}
	s.Version = 1
	if len(s.Sweeps) > 0 {
		s.Version = stateVersion
	}
	stored, _ := json.Marshal(s) // plain data cannot fail
	return stored
}

// Restart replaces all jobs with one that copies the chosen tables, or the whole scope after a gap.
func (s *State) Restart(scope Scope, choice Choice, gap *Gap) {
	s.Jobs, s.Copied = []Job{{ID: "start", Scope: scope, First: true}}, &scope
	if gap == nil {
		s.Jobs[0].Chosen = choice.Patterns
	} else {
		s.Gaps = latest(append(s.Gaps, *gap))
	}
}

// widen adds a job for the tables that were added to the configuration.
func (s *State) widen(scope Scope, choice Choice, id string) error {
	if s.Copied == nil || s.Copied.equal(scope) {
		return nil
	}
	job := Job{ID: id, Scope: scope, Except: s.Copied, Chosen: choice.Patterns, First: true}
	err := job.compile()
	s.Jobs, s.Copied = append(s.Jobs, job), &scope
	return err
}

func latest[T any](list []T) []T { return list[max(len(list)-remembered, 0):] }

func (j *Job) compile() error {
	inScope, err := j.Scope.Compile()
	j.has = inScope
	switch only := j.Only; {
	case only.Name != "":
		j.has = func(name change.TableName) bool { return name == only }
	case j.Except != nil:
		excepted, exceptErr := j.Except.Compile()
		j.has, err = func(name change.TableName) bool { return inScope(name) && !excepted(name) }, errors.Join(err, exceptErr)
	}
	if has := j.has; j.Chosen != nil && j.Only.Name == "" {
		chosen, chosenErr := change.ParsePatterns(j.Chosen...)
		j.has, err = func(name change.TableName) bool { return has(name) && chosen.Match(name.String()) }, errors.Join(err, chosenErr)
	}
	return err
}

// splitOff returns a job that does this one's work on a single table.
func (j *Job) splitOff(table change.TableName) Job {
	part := Job{ID: j.ID + "/" + table.String(), Only: table, Chosen: j.Chosen, Where: j.Where, Keys: j.Keys, First: j.First}
	_ = part.compile() // it has no patterns
	return part
}

// request returns the ID of the job that this one was split off, or else its own.
func (j *Job) request() string {
	id, _, _ := strings.Cut(j.ID, "/")
	return id
}

// awaits reports whether the job has yet to finish a table.
func (j *Job) awaits(name change.TableName) bool {
	return name.Name != "" && compareNames(name, j.Table) >= 0 && j.has(name)
}

// Busy reports whether a job or a sweep is unfinished.
func (s *State) Busy() bool { return len(s.Jobs)+len(s.Sweeps) > 0 }

// Advancing reports whether some job or sweep is not waiting.
func (s *State) Advancing() bool {
	return slices.ContainsFunc(s.Jobs, func(job Job) bool { return job.Waits == "" }) ||
		slices.ContainsFunc(s.Sweeps, func(sweep Sweep) bool { return sweep.Waits == "" })
}

// Awaits reports whether a job or a sweep has yet to finish a table.
func (s *State) Awaits(name change.TableName) bool {
	return s.sweepOf(name) != nil || slices.ContainsFunc(s.Jobs, func(job Job) bool { return job.awaits(name) })
}

// Left counts the tables that the job has yet to finish. tables must be sorted.
func (j *Job) Left(tables []change.TableName) (count int) {
	for _, name := range tables {
		if j.awaits(name) {
			count++
		}
	}
	return count
}

// seek moves the cursor to the job's next table in the sorted list, and reports whether there is
// one. It starts at the current table, or after it if pastCurrent is set.
func (j *Job) seek(tables []change.TableName, pastCurrent bool) bool {
	from, found := slices.BinarySearchFunc(tables, j.Table, compareNames)
	if found && pastCurrent {
		from++
	}
	next := slices.IndexFunc(tables[from:], j.has)
	if next >= 0 && tables[from+next] != j.Table {
		j.begin(tables[from+next])
	}
	return next >= 0
}

func (j *Job) begin(table change.TableName) {
	j.Table, j.After, j.KeyShape, j.Rows, j.Estimate, j.reading = table, nil, "", 0, 0, false
	j.Owes, j.moved = false, nil
}

func compareNames(a, b change.TableName) int {
	return cmp.Or(strings.Compare(a.Database, b.Database), strings.Compare(a.Name, b.Name))
}
