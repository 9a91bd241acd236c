// Package snapshot copies tables into a running stream, in chunks and without
// row locks. pipeline.Copier explains why that is exact; this package does the
// reading and remembers how far it has come.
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
)

const (
	stateVersion = 1
	// remembered bounds each of a State's lists of the past.
	remembered = 32
)

// State is one destination's Checkpoint.Snapshot. It is stored with every batch,
// so it lists no tables: a job goes through them in name order and keeps a cursor.
type State struct {
	Version int `json:"version"`
	// Jobs are done in order, but one whose table waits goes to the back.
	Jobs []Job `json:"jobs,omitempty"`
	// Copied is the scope whose tables have a job or have had one. It is set if the
	// stream began with a snapshot, and makes tables that join the scope get one too.
	Copied *Scope `json:"copied,omitempty"`
	// Handled has the ids of the latest requests, which may not be removed yet.
	Handled  []string  `json:"handled,omitempty"`
	Failures []Failure `json:"failures,omitempty"`
	Gaps     []Gap     `json:"gaps,omitempty"`
}

// Job is a copy of some tables.
type Job struct {
	ID string `json:"id"`
	// The job has the captured tables that are in Scope and not in Except, or Only one.
	Scope  Scope            `json:"scope,omitzero"`
	Except *Scope           `json:"except,omitempty"`
	Only   change.TableName `json:"only,omitzero"`
	// Chosen, if set, narrows those to the tables of snapshot.tables, whose conditions then apply.
	Chosen []string `json:"chosen,omitempty"`
	// Where is an SQL condition on the rows.
	Where string `json:"where,omitempty"`
	// Keys, if set, names the rows. Those that do not exist are sent as deletions.
	Keys []Key `json:"keys,omitempty"`
	// First says that the destination has no earlier copy to keep up to date.
	First bool `json:"first,omitempty"`

	// Table is under way, and all before it are done. Its rows are delivered up to
	// After, which is a key of the given shape.
	Table    change.TableName `json:"table,omitzero"`
	After    Key              `json:"after,omitempty"`
	KeyShape string           `json:"key_shape,omitempty"`
	// Rows counts the table's rows so far, and Estimate is the server's guess at all.
	Rows     uint64 `json:"rows,omitempty"`
	Estimate uint64 `json:"estimate,omitempty"`
	// Owes says that rows whose key changed were yet to be sent. See pipeline.MovedRows.
	Owes bool `json:"owes,omitempty"`
	// Waits says why the job could not go on when it was last tried.
	Waits string `json:"waits,omitempty"`

	// due is when to try again, if the last try was in this run.
	due   time.Time
	moved *pipeline.MovedRows
	has   func(change.TableName) bool
	// reading says that the one SELECT of a table with no key is under way.
	reading bool
}

// Failure is a requested job that was given up.
type Failure struct {
	ID    string           `json:"id"`
	Table change.TableName `json:"table"`
	Error string           `json:"error"`
}

// Gap is a stretch of the binlog that a new snapshot stands in for.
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
	if s.Version > stateVersion {
		return nil, fmt.Errorf("the stored snapshot progress has version %d and this Millrace reads up to %d: "+
			"run the newer Millrace that wrote it",
			s.Version, stateVersion)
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
	if s.Copied == nil && len(s.Jobs)+len(s.Handled) == 0 {
		return nil
	}
	s.Version = stateVersion
	stored, _ := json.Marshal(s) // plain data cannot fail
	return stored
}

// Restart drops all jobs for one that copies the chosen tables, or after a gap the whole scope.
func (s *State) Restart(scope Scope, choice Choice, gap *Gap) {
	s.Jobs, s.Copied = []Job{{ID: "start", Scope: scope, First: true}}, &scope
	if gap == nil {
		s.Jobs[0].Chosen = choice.Patterns
	} else {
		s.Gaps = latest(append(s.Gaps, *gap))
	}
}

// widen adds a job for the tables that the configuration has gained.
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

// Awaits reports whether any job has yet to finish a table.
func (s *State) Awaits(name change.TableName) bool {
	return slices.ContainsFunc(s.Jobs, func(job Job) bool { return job.awaits(name) })
}

// Left counts those of the sorted tables that the job has yet to finish.
func (j *Job) Left(tables []change.TableName) (count int) {
	for _, name := range tables {
		if j.awaits(name) {
			count++
		}
	}
	return count
}

// seek moves the cursor to the job's first table from the given place among the
// sorted tables, and reports whether there is one.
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
