package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/backoff"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

// Options say how tables are read.
type Options struct {
	Server *source.Server
	// Replica, if set, is read instead of Server, except for repairs.
	Replica *source.Replica
	// Scope is what the stream captures now.
	Scope     Scope
	Choice    Choice
	Mailboxes []sinks.Mailbox
	Sweeper   Sweeper
	// Readers is the number of chunks that are read at once.
	Readers int
	// ChunkCost is the target size of a chunk, in the units of Selection.Cost.
	ChunkCost int
	// MaxRowsPerSecond is 0 for no limit.
	MaxRowsPerSecond int
	// LockKeyless allows a brief lock on a busy table that has no key.
	LockKeyless bool
	// SpoolDir buffers the rows of tables whose engine locks them during a read.
	SpoolDir string
	Log      *slog.Logger
}

// Copier is the pipeline.Copier of one pipeline.Run.
//
// Each destination has its own state, because a crash can leave one destination a batch ahead. The
// Copier always works for the destinations that are furthest behind, up to the position of the next
// one. From there on they share chunks again.
type Copier struct {
	Options
	// apart is true if the destinations began with different states.
	apart bool
	conns *pool

	// mu guards what the parser and the readers share. States change only in the
	// parser's goroutine, so each change belongs to exactly one checkpoint.
	mu     sync.Mutex
	states []*State
	stored []json.RawMessage // states as last marshalled, or nil after a change
	tables []change.TableName
	// epoch increases when the work in progress becomes obsolete.
	epoch int
	// stamp counts the calls of Resync.
	stamp int
	meter meter

	changed, finished, unswept chan struct{}
	backlog                    atomic.Bool     // requests wait in a mailbox
	taken                      map[string]bool // belongs to takeWaiting
}

// NewCopier resumes from each destination's Checkpoint.Snapshot.
func NewCopier(options Options, progress []json.RawMessage) (*Copier, error) {
	c := &Copier{Options: options, changed: make(chan struct{}, 1), finished: make(chan struct{}, 1), taken: map[string]bool{}}
	c.conns, c.unswept = newPool(options), make(chan struct{}, 1)
	for _, stored := range progress {
		state, err := ParseState(stored)
		if err == nil {
			err = state.widen(options.Scope, options.Choice, fmt.Sprintf("added-%x", crc32.ChecksumIEEE(fmt.Append(nil, state.Copied, options.Scope))))
		}
		if err != nil {
			return nil, err
		}
		if len(state.Jobs) > 0 && state.Jobs[0].Owes {
			c.repeat(&state.Jobs[0])
		}
		c.states, c.apart = append(c.states, state), c.apart || !bytes.Equal(stored, progress[0])
	}
	c.backlog.Store(len(c.letters()) > 0)
	return c, nil
}

// Copy implements pipeline.Copier.
func (c *Copier) Copy(ctx context.Context, merger *pipeline.Merger) error {
	parts, ctx := errgroup.WithContext(ctx)
	c.conns.ctx = ctx
	defer c.conns.hangUp()
	if c.Busy() {
		err := c.resume(ctx, merger)
		for ; mysqlconn.IsLost(err) && ctx.Err() == nil; err = c.resume(ctx, merger) {
			backoff.Sleep(ctx, time.Second) // only the binlog's own connection may start a reconnect
		}
		if err != nil {
			return err
		}
	}
	// Apply a pending cancellation before retrying the chunk that stopped the last run.
	if err := c.takeWaiting(ctx, merger); err != nil {
		return err
	}
	parts.Go(func() error { return c.receive(ctx, merger) })
	parts.Go(func() error { return c.sweepAll(ctx, merger) })
	parts.Go(func() error { return newWorker(ctx, c, merger).run() })
	return parts.Wait()
}

// resume positions each cursor on a table. The cursor of a destination that is ahead may be on a
// table that the stream has not seen yet, and must not be moved past it.
func (c *Copier) resume(ctx context.Context, merger *pipeline.Merger) (err error) {
	var end *change.Checkpoint
	if c.apart {
		if end, err = c.conns.binlogEnd(); err != nil {
			return err
		}
	}
	return c.update(ctx, merger, end, func() {})
}

// update changes the states without sending rows, and waits until the change is durable.
func (c *Copier) update(ctx context.Context, merger *pipeline.Merger, after *change.Checkpoint, edit func()) error {
	return merger.Update(ctx, after, func(tables []change.TableName) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.tables = slices.SortedFunc(slices.Values(tables), compareNames)
		edit()
		for _, state := range c.states {
			c.settle(state, false)
		}
	})
}

// settle puts a state's cursor on a table that exists, and drops the jobs that have none left.
func (c *Copier) settle(state *State, pastCurrent bool) {
	for len(state.Jobs) > 0 && !state.Jobs[0].seek(c.tables, pastCurrent) {
		job := &state.Jobs[0]
		state.Jobs, pastCurrent = state.Jobs[1:], false
		goesOn := slices.ContainsFunc(state.Jobs, func(other Job) bool { return other.request() == job.request() })
		if !goesOn && job.Table.Name != "" && job.Keys == nil && state == c.states[0] {
			c.Log.Info("snapshot finished", "job", job.request())
		}
		signal(c.finished)
	}
	c.stored = nil
	signal(c.changed)
}

func signal(ch chan struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

// Progress implements pipeline.Copier.
func (c *Copier) Progress(destination int) json.RawMessage {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.noteOwed()
	if c.stored == nil {
		for _, state := range c.states {
			c.stored = append(c.stored, state.Marshal())
		}
	}
	return c.stored[destination]
}

// Busy implements pipeline.Copier.
func (c *Copier) Busy() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.backlog.Load() || slices.ContainsFunc(c.states, (*State).Busy)
}

// Withheld implements pipeline.Copier. Without a key, a consumer could not tell a row sent as a
// change from the same row sent by the snapshot. A snapshot with a condition does not include every
// change, so nothing is withheld for it.
func (c *Copier) Withheld(table change.TableName) (set pipeline.DestinationSet) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, state := range c.states {
		for j := range state.Jobs {
			job := &state.Jobs[j]
			if job.First && job.awaits(table) && (job.Table != table || !job.reading) && c.conditionOn(job, table) == "" {
				set |= 1 << i
			}
		}
	}
	return set
}

// TableMoved implements pipeline.Copier. A table that is renamed before it has been copied must not
// slip past the cursor. The current table starts again if it is truncated or replaced, because its
// rows have changed.
func (c *Copier) TableMoved(from, to change.TableName, ahead pipeline.DestinationSet) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i, found := slices.BinarySearchFunc(c.tables, from, compareNames); found {
		c.tables = slices.Delete(c.tables, i, i+1)
	}
	if i, found := slices.BinarySearchFunc(c.tables, to, compareNames); !found && to.Name != "" {
		c.tables = slices.Insert(c.tables, i, to)
	}
	for destination, state := range c.states {
		if ahead.Has(destination) {
			continue
		}
		for i := range len(state.Jobs) {
			job := &state.Jobs[i]
			if job.Table.Name != "" && (job.Table == from || job.Table == to) {
				job.begin(job.Table)
				c.epoch, c.stored = c.epoch+1, nil
			}
			if to.Name != "" && job.awaits(from) && !job.awaits(to) {
				state.Jobs, c.stored = append(state.Jobs, job.splitOff(to)), nil
			}
		}
	}
}

// task is the work on one table for the destinations that need it.
type task struct {
	Job
	epoch int
	// cursors holds the job of each destination that is at this table, and nil for the others.
	cursors []*Job
	// inTheWay is true if a later job in the queue is due sooner.
	inTheWay bool
}

// nextTask returns the table of the destinations that are furthest behind, or nil. Destinations
// whose table is postponed come last, and take turns.
func (c *Copier) nextTask() *task {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := slices.MaxFunc(c.states, func(a, b *State) int {
		if len(a.Jobs) == 0 || len(b.Jobs) == 0 {
			return len(a.Jobs) - len(b.Jobs)
		}
		return cmp.Or(b.Jobs[0].due.Compare(a.Jobs[0].due), len(a.Jobs)-len(b.Jobs), compareNames(b.Jobs[0].Table, a.Jobs[0].Table))
	})
	if len(last.Jobs) == 0 {
		return nil
	}
	t := &task{Job: last.Jobs[0], epoch: c.epoch, cursors: make([]*Job, len(c.states))}
	t.Where = c.conditionOn(&t.Job, t.Table)
	t.inTheWay = slices.ContainsFunc(last.Jobs, func(job Job) bool { return job.due.Before(t.due) })
	for i, state := range c.states {
		if len(state.Jobs) > 0 && state.Jobs[0].ID == t.ID && state.Jobs[0].Table == t.Table {
			t.cursors[i] = new(state.Jobs[0])
		}
	}
	return t
}

// members returns the task's destinations whose cursor passes a test.
func (t *task) members(test func(*Job) bool) (set pipeline.DestinationSet) {
	for i, cursor := range t.cursors {
		if cursor != nil && test(cursor) {
			set |= 1 << i
		}
	}
	return set
}

func everyone(*Job) bool { return true }

// advance returns the Chunk.Accept that counts rows, edits the members' cursors,
// and then moves them on to the next table if this was the last chunk.
func (c *Copier) advance(t *task, members pipeline.DestinationSet, rows int, last bool, edit func(*Job)) func() pipeline.DestinationSet {
	return func() pipeline.DestinationSet {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.repeatIfLost()
		if t.epoch != c.epoch {
			return 0
		}
		for i, state := range c.states {
			if members.Has(i) {
				job := &state.Jobs[0]
				edit(job)
				job.Rows, job.Estimate = job.Rows+uint64(rows), t.Estimate
				job.Waits, job.due = "", time.Time{}
				c.settle(state, last)
			}
		}
		c.meter.add(rows)
		return members
	}
}

// giveUp drops a task's job and records why.
func (c *Copier) giveUp(t *task, cause error) {
	for _, state := range c.states {
		if i := slices.IndexFunc(state.Jobs, func(job Job) bool { return job.ID == t.ID }); i >= 0 {
			state.Jobs = slices.Delete(state.Jobs, i, i+1)
			state.Failures = latest(append(state.Failures, Failure{ID: t.ID, Table: t.Table, Error: cause.Error()}))
		}
	}
	signal(c.finished)
}
