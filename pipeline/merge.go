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

// A Copier copies tables into the stream, as in Netflix's DBLog but with no
// watermark table. For each chunk of rows it
//
//  1. opens a Window, in which the stream notes the keys that it forwards;
//  2. waits until SELECT can see all that was forwarded before the window;
//  3. selects the rows, and then reads the binlog's end;
//  4. has the rows merged once the stream has passed that end, less the noted keys.
//
// A row that is left is then exactly as the stream's own changes have left it,
// and one that is dropped has been sent whole by the stream. Both are judged for
// each destination, because a SelectiveSink takes only some of the changes.
//
// All methods but Copy are called by the parser, between two transactions or
// in one, and must not wait.
type Copier interface {
	// Copy runs until ctx ends. An error stops the stream.
	Copy(ctx context.Context, merger *Merger) error
	// Progress is the destination's Checkpoint.Snapshot.
	Progress(destination int) json.RawMessage
	// Busy keeps a run from ending at Config.Until.
	Busy() bool
	// Withheld chooses destinations that get no changes of a table with no key,
	// because its copy, which is yet to come, will include them. Those that take no
	// snapshot of the table get the changes all the same.
	Withheld(change.TableName) DestinationSet
	// TableMoved reports DDL. A name is zero where there is no captured table, and
	// the two are equal for a table that was emptied or replaced.
	// The destinations that are ahead have been told of it in an earlier run.
	TableMoved(from, to change.TableName, ahead DestinationSet)
}

// DestinationSet has a bit for each of Config.Destinations.
type DestinationSet uint64

// Has reports whether the destination is in the set.
func (s DestinationSet) Has(destination int) bool { return s>>destination&1 == 1 }

// Chunk is the result of one SELECT.
type Chunk struct {
	// Rows holds Count rows, as Selection.Each takes them.
	Rows  []byte
	Count int
	// Expected holds Wanted rows of the columns of Selection.Table, of which only the keys matter.
	// Each that is not among Rows becomes a deletion.
	Expected []byte
	Wanted   int
	// First and Last say that the chunk begins and ends a snapshot of its table. A repair has neither.
	First, Last bool
	// End is the binlog's end as read after the SELECT.
	End *change.Checkpoint
	// Accept is called by the parser as the chunk enters the stream. It moves the
	// copier's Progress past the chunk and returns the destinations that get it.
	// If that is none, Merge fails with ErrStale.
	Accept func() DestinationSet
}

// ErrStale means that a chunk must be read again.
var ErrStale = errors.New("a change to the table has invalidated the snapshot chunk")

// ErrWritten is the ErrStale of a table with no key that was written in its window.
var ErrWritten = fmt.Errorf("%w: the table has no key and was written to", ErrStale)

// A Merger is a Copier's way into the parser. It is safe for concurrent use.
type Merger struct{ parser *parser }

// call is work for the parser, once the stream has reached a checkpoint if there is one.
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

// submit queues a call. If it is due by then, it runs before any transaction that
// the server logs later.
func (m *Merger) submit(ctx context.Context, after *change.Checkpoint, do func() error) (wait func() error) {
	// A call that was given up on must not run later, with its caller's buffers.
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

// Update runs update in the parser once the stream has reached after, which may be
// nil, with the captured tables of that moment. It waits until the Progress that
// follows is durable at every destination.
func (m *Merger) Update(ctx context.Context, after *change.Checkpoint, update func(tables []change.TableName)) error {
	return m.store(ctx, after, func() { update(m.parser.tables.captured()) })
}

// store runs edit in the parser, and waits until the checkpoint that follows is durable.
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
			p.tables.history.Amend(&p.at, p.tables.definitions())
			p.noteHistory()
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

// Merge waits until the stream has passed the chunk's End, and then puts the chunk
// into it. For a table with no key, the window must have seen no change that a
// destination takes beside the snapshot; later chunks of the same SELECT have no End
// and follow at once.
func (m *Merger) Merge(ctx context.Context, w *Window, chunk Chunk) error {
	if w.journal != nil && len(w.Table().Key) > 0 {
		return m.mergeBackdated(ctx, w, chunk)
	}
	return m.call(ctx, chunk.End, func() error { return m.parser.merge(w, chunk, false) })
}

// MergeLocked is Merge for a table with no key that was locked against writers when the
// SELECT's view was fixed and End was read, so that it has exactly the changes before End.
// It calls unlock without waiting for the stream.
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

// addChunk makes a run of the chunk alone, so that no checkpoint falls inside it.
func (p *parser) addChunk(w *Window, chunk Chunk) error {
	if len(p.run.steps) > 0 {
		if err := p.seal(nil); err != nil {
			return err
		}
	}
	takers := audienceOf(p.Destinations, w.Table().TableName)
	movers := p.movers(w.projection, takers.reads&^takers.updates) // before Accept leaves the table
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

// serve runs the calls whose time has come.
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
