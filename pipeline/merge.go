package pipeline

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// A Copier takes snapshots: it copies tables into the stream, as in Netflix's DBLog but
// with no watermark table. For each chunk of rows it
//
//  1. opens a Window, in which the stream records the keys that it forwards;
//  2. waits until SELECT can see everything that was forwarded before the window;
//  3. selects the rows, and then reads the end of the binlog;
//  4. merges the rows, minus the recorded keys, once the stream has passed that end.
//
// Each remaining row then matches the state after the stream's own changes. Each
// dropped row has been sent whole by the stream. This is decided for each destination,
// because a SelectiveSink receives only some of the changes.
//
// The parser calls every method except Copy, between transactions or inside one. Those
// methods must not block.
//
// Deprecated: Exported only for Millrace's own packages.
type Copier interface {
	// Copy runs until ctx ends. An error stops the stream.
	Copy(ctx context.Context, merger *Merger) error
	// Progress returns the destination's Checkpoint.Snapshot.
	Progress(destination int) json.RawMessage
	// Busy keeps the pipeline from ending at Config.Until.
	Busy() bool
	// Withheld returns the destinations that get no changes of a keyless table, because its
	// upcoming snapshot will include them. Destinations that take no snapshot of the table
	// get the changes anyway.
	Withheld(change.TableName) DestinationSet
	// TableMoved reports DDL. A name is zero if there is no captured table on that side.
	// The names are equal if the table was truncated or replaced. The destinations in ahead
	// learned of this DDL before the pipeline restarted.
	TableMoved(from, to change.TableName, ahead DestinationSet)
}

// DestinationSet has a bit for each of Config.Destinations.
//
// Deprecated: Exported only for Millrace's own packages.
type DestinationSet uint64

// Has reports whether the destination is in the set.
func (s DestinationSet) Has(destination int) bool { return s>>destination&1 == 1 }

// Chunk is the result of one SELECT.
//
// Deprecated: Exported only for Millrace's own packages.
type Chunk struct {
	// Rows holds Count rows, in the form that Selection.Each takes.
	Rows  []byte
	Count int
	// Expected holds Wanted rows with the columns of Selection.Table. Only their keys matter. Each
	// expected row that is not in Rows becomes a delete.
	Expected []byte
	Wanted   int
	// First and Last mark the first and last chunk of a table's snapshot. A repair sets neither.
	First, Last bool
	// End is the binlog's end as read after the SELECT.
	End *change.Checkpoint
	// Accept is called by the parser as the chunk enters the stream. It moves the copier's
	// Progress past the chunk and returns the destinations that get it. If there are none,
	// Merge fails with ErrStale.
	Accept func() DestinationSet
}

// ErrStale means that a chunk must be read again.
//
// Deprecated: Exported only for Millrace's own packages.
var ErrStale = errors.New("a change to the table has invalidated the snapshot chunk")

// ErrWritten is the ErrStale for a keyless table that was written to during its window.
//
// Deprecated: Exported only for Millrace's own packages.
var ErrWritten = fmt.Errorf("%w: the table has no key and was written to", ErrStale)

// A Merger is a Copier's interface to the parser. It is safe for concurrent use.
//
// Deprecated: Exported only for Millrace's own packages.
type Merger struct{ parser *parser }

// call is work for the parser. If it has a checkpoint, it runs once the stream has reached that.
type call struct {
	after *change.Checkpoint
	do    func() error
	done  chan error
}

// queuedCalls is how many calls can be submitted while the parser is busy.
const queuedCalls = 8

func (m *Merger) call(ctx context.Context, after *change.Checkpoint, do func() error) error {
	return m.submit(ctx, after, do)()
}

// submit queues a call. If the call is already due, it runs before any transaction that
// the server logs later.
func (m *Merger) submit(ctx context.Context, after *change.Checkpoint, do func() error) (wait func() error) {
	// An abandoned call must not run later, because it uses its caller's buffers.
	c := call{after: after, done: make(chan error, 1)}
	var claimed atomic.Bool
	c.do = func() error {
		if claimed.Swap(true) {
			return nil
		}
		return do()
	}
	select {
	case m.parser.calls <- c:
	case <-ctx.Done():
		return ctx.Err
	}
	return func() error {
		select {
		case err := <-c.done:
			return err
		case <-ctx.Done():
			if claimed.Swap(true) {
				return <-c.done
			}
			return ctx.Err()
		}
	}
}

// Update runs update in the parser once the stream has reached after, which may be nil.
// It passes the tables that are captured at that moment. It then waits until the
// resulting Progress is durable at every destination.
func (m *Merger) Update(ctx context.Context, after *change.Checkpoint, update func(tables []change.TableName)) error {
	return m.store(ctx, after, func() { update(m.parser.tables.captured()) })
}

// store runs edit in the parser, and waits until the next checkpoint is durable.
func (m *Merger) store(ctx context.Context, after *change.Checkpoint, edit func()) error {
	stored := make(chan struct{})
	err := m.call(ctx, after, func() error {
		p := m.parser
		edit()
		p.run.stored = stored
		return p.seal(nil)
	})
	if err != nil {
		return err
	}
	select {
	case <-stored:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Open opens a window on a table once the stream has reached after, which may be
// nil. It returns nil if there is no such table. The window must be closed.
func (m *Merger) Open(ctx context.Context, table change.TableName, after *change.Checkpoint) (w *Window, err error) {
	err = m.call(ctx, after, func() error {
		p := m.parser
		projection, err := p.tables.selectable(table)
		if !p.walker.open {
			p.amendHistory()
		}
		if projection == nil {
			return err
		}
		forwarded := p.at
		forwarded.GTIDs = p.at.GTIDs.Clone()
		w = &Window{
			Selection: Selection{projection}, Forwarded: &forwarded,
			readers: audienceOf(p.Destinations, table).reads, room: p.limits.notes(), imageRoom: p.limits.notes(),
		}
		p.windows = append(p.windows, w)
		return nil
	})
	return w, err
}

// Merge waits until the stream has passed the chunk's End, and then inserts the chunk
// into the stream. For a keyless table, the window must have seen no change that a
// destination receives in addition to the snapshot. Later chunks of the same SELECT
// have no End, and are inserted at once.
func (m *Merger) Merge(ctx context.Context, w *Window, chunk Chunk) error {
	if w.journal != nil && len(w.Table().Key) > 0 {
		return m.mergeBackdated(ctx, w, chunk)
	}
	return m.call(ctx, chunk.End, func() error { return m.parser.merge(w, chunk, false) })
}

// MergeLocked is Merge for a keyless table that was locked against writers while the
// SELECT's read view was created and End was read. The view therefore has exactly the
// changes before End. MergeLocked calls unlock without waiting for the stream.
func (m *Merger) MergeLocked(ctx context.Context, w *Window, chunk Chunk, unlock func()) error {
	wait := m.submit(ctx, chunk.End, func() error { return m.parser.merge(w, chunk, true) })
	unlock()
	return wait()
}

func (p *parser) merge(w *Window, chunk Chunk, locked bool) error {
	if chunk.End != nil {
		w.Close()
		if w.lastChange.File != "" && (!locked || w.lastChange.Compare(chunk.End.Position) >= 0) {
			return ErrWritten
		}
		if err := w.check(chunk); err != nil {
			return err
		}
	}
	return p.addChunk(w, chunk)
}

// addChunk puts the chunk in a separate run, so that no checkpoint falls inside it.
func (p *parser) addChunk(w *Window, chunk Chunk) error {
	if len(p.run.steps) > 0 {
		if err := p.seal(nil); err != nil {
			return err
		}
	}
	takers := audienceOf(p.Destinations, w.Table().TableName)
	movers := p.movers(w.projection, takers.reads&^takers.updates) // before Accept moves on from this table
	destinations := chunk.Accept()
	if destinations == 0 {
		return ErrStale
	}
	p.spoilRemovals(w.Table().TableName)
	r := p.run
	r.txs = append(r.txs, change.Transaction{Position: p.at.Position, End: p.at.Position.Offset, Time: time.Now()})
	r.borrowed = len(chunk.Rows) > hugeRun && len(chunk.Expected) == 0
	if r.borrowed {
		r.raw = chunk.Rows
	} else {
		r.raw = append(append(r.raw, chunk.Rows...), chunk.Expected...)
	}
	edits, size := &chunkEdits{changed: w.changed}, len(r.raw)
	if chunk.First {
		edits.starts = destinations & p.extras.snapshotMarkers
	}
	if chunk.Last {
		edits.ends = destinations & p.extras.snapshotMarkers
	}
	for _, m := range movers {
		if destinations&m.only != 0 {
			size += edits.addMoved(m, p.limits.notes())
		}
	}
	rows := chunk.Count + len(edits.moved) + chunk.Wanted
	r.cost = w.projection.cost(size, rows)
	s := p.newStep(chunkStep, uint64(rows))
	s.skip, s.binding, s.end, s.edits = ^destinations, &binding{projection: w.projection}, len(chunk.Rows), edits
	return p.seal(nil)
}

// serve runs the calls that are due.
func (p *parser) serve() {
	for len(p.calls) > 0 {
		p.waiting = append(p.waiting, <-p.calls)
	}
	p.windows = slices.DeleteFunc(p.windows, (*Window).isClosed)
	p.removals = slices.DeleteFunc(p.removals, (*Removal).isClosed)
	p.waiting = slices.DeleteFunc(p.waiting, func(c call) bool {
		due := c.after == nil || p.reached(c.after)
		if due {
			c.done <- c.do()
		}
		return due
	})
}
