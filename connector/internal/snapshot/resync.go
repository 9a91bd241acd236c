package snapshot

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/backoff"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// A resync makes a destination equal a table again after DDL that logged no rows. It is a
// sweep, which deletes the keys that the table has lost, or a job that copies the table, or
// the one and then the other.
//
// Invariants:
//
//  1. The parser adds a resync to the State as it passes the DDL, so every checkpoint past
//     the DDL has the resync or follows its end.
//  2. The copy follows the deletions. A consumer may take a key of the old definition for
//     one of the new, and would otherwise lose the copied row.
//  3. Neither is given up for an error. What can never be done is recorded as a Failure.

const (
	// ResyncID is the id of the jobs that copy a table after DDL, and of the failures of resyncs.
	ResyncID = "resync"
	// leftID is the id of the failures that say which keys a table's last sweep has left.
	leftID = "deletes"
	// maxResyncs keeps a checkpoint within one Kafka record.
	maxResyncs = 2000
	// maxSweepRest is the longest wait before a sweep that has failed is tried again.
	maxSweepRest = time.Minute
)

// Sweep is a table whose deletions a destination is owed.
type Sweep struct {
	Table change.TableName `json:"table"`
	// Copy says that the table is to be copied afterwards.
	Copy bool `json:"copy,omitempty"`
	// Vouched has, by topic and partition, the offset below which the operator has vouched that
	// all records are the stream's.
	Vouched map[string]map[int32]int64 `json:"vouched,omitempty"`
	// Deleted counts the deletions so far. They have no place in the binlog, so a sender
	// relies on their changing the State.
	Deleted uint64 `json:"deleted,omitempty"`
	// Waits says why the sweep failed when it was last tried.
	Waits string `json:"waits,omitempty"`

	// stamp changes with each DDL, so that a sweep ends only what it began with.
	stamp int
}

// A Sweeper knows what destinations have stored.
type Sweeper interface {
	// Name returns the name of a destination's sink.
	Name(destination int) string
	// Mirrors reports whether a destination's messages stand for a table's rows, as an outbox's do not.
	Mirrors(destination int, table change.TableName) bool
	// Sweep deletes the keys that a destination has and some tables lack, and returns a result for each table.
	Sweep(ctx context.Context, remover *Remover, sweeps []Sweep) ([]Swept, error)
}

// Swept is the result of one table's sweep.
type Swept struct {
	// Err asks for another try later, and Again for one at once.
	Err   error
	Again bool
	// Left says which keys no try can delete, if any.
	Left string
}

// Resync is pipeline.Config.OnSilentChange.
func (c *Copier) Resync(silent pipeline.SilentChange) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stamp++
	var owed bool
	var refusal string
	for destination, state := range c.states {
		if silent.Ahead.Has(destination) || !c.Sweeper.Mirrors(destination, silent.Table) {
			continue
		}
		if why := state.refuses(silent); why != "" {
			refusal = why
			state.fail(ResyncID, silent.Table, why)
		} else {
			owed = true
			c.owe(state, silent)
		}
	}
	if refusal != "" {
		c.Log.Error("DDL has changed a table's rows, and the table cannot be resynced", "table", silent.Table, "because", refusal)
	}
	if owed {
		c.Log.Info("resyncing a table after DDL", "table", silent.Table, "deletions", silent.Removes, "snapshot", silent.Rewrites)
	}
	c.stored = nil
	signal(c.changed)
	signal(c.unswept)
}

// requestSweep serves a repair of keys that cannot be looked up in the table.
func (c *Copier) requestSweep(state *State, request Request) {
	table := request.Only
	silent := pipeline.SilentChange{Table: table, Removes: true}
	if why := state.refuses(silent); why != "" {
		state.fail(leftID, table, why)
		return
	}
	c.stamp++
	c.owe(state, silent)
	if request.Vouched != nil {
		state.sweepOf(table).Vouched = request.Vouched
	}
	signal(c.unswept)
}

// refuses says why a table cannot be resynced, if it cannot.
func (s *State) refuses(silent pipeline.SilentChange) string {
	switch {
	case silent.Keyless:
		return "it has no key, so no message can delete or replace one of its rows; reload it at the consumers"
	case len(s.Sweeps)+len(s.Jobs) >= maxResyncs && s.sweepOf(silent.Table) == nil:
		return fmt.Sprintf("%d other tables are waiting; run `millrace snapshot` and `millrace verify --repair` for it", maxResyncs)
	}
	return ""
}

func (c *Copier) owe(state *State, silent pipeline.SilentChange) {
	if silent.Removes && silent.Rewrites { // which makes up for any earlier resync
		state.forgetFailure(ResyncID, silent.Table)
	}
	sweep := state.sweepOf(silent.Table)
	if sweep == nil && !silent.Removes {
		c.copyAgain(state, silent.Table)
		return
	}
	if sweep == nil {
		state.Sweeps = append(state.Sweeps, Sweep{Table: silent.Table})
		sweep = &state.Sweeps[len(state.Sweeps)-1]
	}
	sweep.Copy, sweep.stamp = sweep.Copy || silent.Rewrites, c.stamp
}

// copyAgain sees to it that a job which is never given up has all of a table before it.
func (c *Copier) copyAgain(state *State, table change.TableName) {
	for i := range state.Jobs {
		job := &state.Jobs[i]
		switch {
		case !job.awaits(table) || c.conditionOn(job, table) != "":
		case job.IsResync() && job.Table == table:
			job.begin(table)
			c.epoch++
			return
		case job.Table != table && (job.IsResync() || job.First):
			return
		}
	}
	state.Jobs = append(state.Jobs, (&Job{ID: ResyncID}).splitOff(table))
}

// IsResync reports whether the job copies a table after DDL.
func (j *Job) IsResync() bool { return j.request() == ResyncID }

// Resyncing reports whether the destination is owed anything for DDL.
func (s *State) Resyncing() bool {
	return len(s.Sweeps) > 0 || slices.ContainsFunc(s.Jobs, func(job Job) bool { return job.IsResync() })
}

func (s *State) sweepOf(table change.TableName) *Sweep {
	if i := slices.IndexFunc(s.Sweeps, func(sweep Sweep) bool { return sweep.Table == table }); i >= 0 {
		return &s.Sweeps[i]
	}
	return nil
}

// fail records what a resync cannot do, once for each table.
func (s *State) fail(id string, table change.TableName, why string) {
	s.forgetFailure(id, table)
	s.Failures = latest(append(s.Failures, Failure{ID: id, Table: table, Error: why}))
}

func (s *State) forgetFailure(id string, table change.TableName) {
	s.Failures = slices.DeleteFunc(s.Failures, func(f Failure) bool { return f.ID == id && f.Table == table })
}

// Sweeping reports whether a destination is owed deletions. Those may need any earlier
// definition of a table, so the schema history must not be pruned.
func (c *Copier) Sweeping() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(c.states, func(s *State) bool { return len(s.Sweeps) > 0 })
}

// sweepAll runs the sweeps as they come. They read topics and whole tables, so they
// have a goroutine of their own, and hold up no job.
func (c *Copier) sweepAll(ctx context.Context, merger *pipeline.Merger) error {
	for rest := time.Duration(0); ctx.Err() == nil; {
		var due <-chan time.Time
		if c.Sweeping() {
			if c.sweepEach(ctx, merger) {
				rest = 0
			} else {
				rest = min(max(2*rest, 250*time.Millisecond), maxSweepRest)
			}
			due = time.After(rest)
		}
		select {
		case <-due:
		case <-c.unswept:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// sweepEach tries every sweep once, and reports whether none failed. They all end in one
// checkpoint, so that the destinations share the chunks of the copies that follow.
func (c *Copier) sweepEach(ctx context.Context, merger *pipeline.Merger) (ok bool) {
	c.mu.Lock()
	var owed [][]Sweep
	for _, state := range c.states {
		owed = append(owed, slices.Clone(state.Sweeps))
	}
	c.mu.Unlock()
	stopBeating := beat(ctx, merger)
	results := make([][]Swept, len(owed))
	for destination, sweeps := range owed {
		if len(sweeps) > 0 {
			results[destination] = c.sweep(ctx, merger, destination, sweeps)
		}
	}
	stopBeating()
	if ctx.Err() != nil {
		return false
	}
	err := c.update(ctx, merger, nil, func() {
		for destination, sweeps := range owed {
			for i, began := range sweeps {
				c.endSweep(destination, began, results[destination][i])
			}
		}
	})
	return err == nil && !slices.ContainsFunc(slices.Concat(results...), func(s Swept) bool { return s.Err != nil })
}

// beat stores a checkpoint every second. During a long scan of an idle source, nothing else shows
// a command that waits that the stream is alive.
func beat(ctx context.Context, merger *pipeline.Merger) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var beating sync.WaitGroup
	beating.Go(func() {
		for backoff.Sleep(ctx, time.Second) {
			_ = merger.Update(ctx, nil, func([]change.TableName) {}) // it fails only when the stream ends
		}
	})
	return func() {
		cancel()
		beating.Wait()
	}
}

func (c *Copier) sweep(ctx context.Context, merger *pipeline.Merger, destination int, sweeps []Sweep) []Swept {
	for _, sweep := range sweeps {
		// This has the stream read a definition that it does not know. The Sweeper reports any error.
		if window, _ := merger.Open(ctx, sweep.Table, nil); window != nil {
			window.Close()
		}
	}
	remover := &Remover{Destination: destination, MaxBytes: overrun * c.ChunkCost, copier: c, merger: merger}
	remover.limiter.rate, remover.MaxKeys = c.MaxRowsPerSecond, newChunkSize(c.Options, 1).most
	results, err := c.Sweeper.Sweep(ctx, remover, sweeps)
	if err != nil {
		return slices.Repeat([]Swept{{Err: err}}, len(sweeps))
	}
	return results
}

func (c *Copier) endSweep(destination int, began Sweep, result Swept) {
	state := c.states[destination]
	sweep := state.sweepOf(began.Table)
	switch {
	case sweep == nil: // it was cancelled
		return
	case result.Err != nil:
		if sweep.Waits != result.Err.Error() {
			c.Log.Warn("the deletes of a resync or repair are waiting, and will be retried", "table", sweep.Table, "because", result.Err)
		}
		sweep.Waits = result.Err.Error()
		return
	}
	sweep.Waits = ""
	if result.Again {
		return
	}
	state.forgetFailure(leftID, sweep.Table)
	if result.Left != "" {
		c.Log.Error("a resync or repair has left keys that may be gone from the table", "table", sweep.Table, "because", result.Left)
		state.fail(leftID, sweep.Table, result.Left)
	}
	if sweep.Copy { // also if more DDL has come, which could otherwise put the copy off for ever
		sweep.Copy = false
		c.copyAgain(state, sweep.Table)
	}
	if sweep.stamp == began.stamp {
		if sweep.Deleted > 0 {
			c.Log.Info("sent the deletes of a resync or repair", "table", sweep.Table, "rows", sweep.Deleted)
		}
		state.Sweeps = slices.DeleteFunc(state.Sweeps, func(s Sweep) bool { return s.Table == began.Table })
	}
}

// A Remover sends the deletions of a sweep to one destination, at the snapshot's pace.
type Remover struct {
	Destination int
	// MaxKeys and MaxBytes bound the deletions of one Remove, as they are encoded.
	MaxKeys, MaxBytes int

	copier  *Copier
	merger  *pipeline.Merger
	limiter limiter
}

var errCancelled = errors.New("the resync was cancelled")

// Watch is pipeline.Merger.Watch for so many keys.
func (r *Remover) Watch(ctx context.Context, removal *pipeline.Removal, after *change.Checkpoint, keys int) (seq uint64, err error) {
	r.limiter.wait(ctx, keys)
	return r.merger.Watch(ctx, removal, after)
}

// Flush has the destinations store a checkpoint that has reached a place in the binlog.
func (r *Remover) Flush(ctx context.Context, after *change.Checkpoint) error {
	return r.merger.Update(ctx, after, func([]change.TableName) {})
}

// Remove is pipeline.Merger.Remove. With thenCopy, the table is copied once its sweep has ended.
func (r *Remover) Remove(ctx context.Context, removal *pipeline.Removal, rows []byte, thenCopy bool) (spared int, err error) {
	c, cancelled := r.copier, false
	spared, err = r.merger.Remove(ctx, removal, rows, func(count int) pipeline.DestinationSet {
		c.mu.Lock()
		defer c.mu.Unlock()
		sweep := c.states[r.Destination].sweepOf(removal.Keys.Table().TableName)
		if sweep == nil {
			cancelled = true
			return 0
		}
		sweep.Deleted, sweep.Copy, c.stored = sweep.Deleted+uint64(count), sweep.Copy || thenCopy, nil
		c.meter.add(count)
		return 1 << r.Destination
	})
	if cancelled {
		return 0, errCancelled
	}
	return spared, err
}
