package pipeline

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog"
	"github.com/millrace-cdc/millrace/pipeline/internal/resultset"
)

// A Window notes what the stream forwards of one table while a chunk is read.
type Window struct {
	Selection
	// Forwarded is where the stream stood when the window opened.
	Forwarded *change.Checkpoint

	closed atomic.Bool

	// The rest belongs to the parser until the window closes.
	stale   bool
	changed map[string]keyNote
	// readers has the destinations that take the table's snapshot.
	readers DestinationSet
	// These are the bytes left for the keys of changed, and for its images.
	room, imageRoom int
	// lastChange is where the latest transaction began that changed a table with no key.
	lastChange change.Position
	// journal is set if the window is backdated, to the journal's clock since. The keys
	// are then noted there, and come into changed only as the chunk is merged.
	journal *journal
	since   uint64
}

// keyNote is what the stream has sent of one key while a window was open.
//
// Invariant: a destination is spared the chunk's row only if a change gave it the
// row whole, or told it that the row is gone. Any other gets a row that is no older
// than the changes that it took.
type keyNote struct {
	// took has the destinations that took any change. Of those, whole have the row
	// with all its columns, and removed took its removal last.
	took, whole, removed DestinationSet
	// gone says that the last change removed the key.
	gone bool
	// image has the latest value of each column that was logged. The chunk's row is from
	// some moment in the window, so with image laid over it, it is the row of now.
	image []change.Value
	// incomplete says that a change is missing from image, which is then nil.
	incomplete bool
}

// behind returns the destinations for which the chunk's row may be too old.
func (n keyNote) behind(readers DestinationSet) DestinationSet {
	return readers & n.took &^ n.sparedRow()
}

// patch brings the chunk's row up to date.
func (n keyNote) patch(row []change.Value) {
	for i, value := range n.image {
		if value.State != change.Absent {
			row[i] = value
		}
	}
}

// sparedRow returns the destinations that must not get the chunk's row.
func (n keyNote) sparedRow() DestinationSet {
	if n.gone {
		return n.whole | n.removed
	}
	return n.whole
}

// rowChange is one changed row. A key is valid only if its image is not nil.
type rowChange struct {
	before, after  []change.Value
	oldKey, newKey []byte
	// whole says that after lacks no column.
	whole bool
}

// moves reports whether the change is an update of the key.
func (c *rowChange) moves() bool {
	return c.before != nil && c.after != nil && !bytes.Equal(c.oldKey, c.newKey)
}

// Close may be called more than once.
func (w *Window) Close() { w.closed.Store(true) }

func (w *Window) isClosed() bool { return w.closed.Load() }

func (w *Window) watches(table change.TableName) bool {
	return !w.stale && w.Table().TableName == table && !w.isClosed()
}

// note records a change that some destinations took. Those that follow the row
// to its new key must not get it under the old one.
func (w *Window) note(c *rowChange, took, followed DestinationSet) {
	if c.after == nil || c.moves() {
		w.noteGone(c.oldKey, took, followed)
	}
	if c.after != nil {
		w.noteRow(c.newKey, c.after, c.whole, took)
	}
}

func (w *Window) noteGone(key []byte, took, followed DestinationSet) {
	n := w.changed[string(key)]
	n.took, n.whole, n.removed, n.gone = n.took|took|followed, n.whole&^took, n.removed|took|followed, true
	w.put(key, n)
}

func (w *Window) noteRow(key []byte, image []change.Value, whole bool, took DestinationSet) {
	n := w.changed[string(key)]
	// The chunk may have the row that had this key before, whose other columns are not this row's.
	replaces := n.gone
	n.took, n.removed, n.gone = n.took|took, n.removed&^took, false
	if whole {
		n.whole |= took
	} else if replaces {
		n.whole &^= took
	}
	if n.behind(w.readers) == 0 || !whole && (replaces || n.incomplete) {
		n.image, n.incomplete = nil, true
	} else {
		n.image, n.incomplete = overlay(n.image, image), false
	}
	w.put(key, n)
}

// put gives an image up before the window, since its row may be in another chunk.
func (w *Window) put(key []byte, n keyNote) {
	if w.changed == nil {
		w.changed = map[string]keyNote{}
	}
	earlier, known := w.changed[string(key)]
	if !known {
		w.room -= len(key) + 2*noteOverhead
	}
	w.imageRoom += imageSize(earlier.image)
	// One image may have any size, or a large row that keeps changing would never be copied.
	if n.image != nil && w.imageRoom < 0 {
		n.image, n.incomplete = nil, true
	}
	w.imageRoom -= imageSize(n.image)
	w.changed[string(key)], w.stale = n, w.stale || w.room < 0
}

// check fails if the chunk cannot be told from what the stream has sent.
func (w *Window) check(chunk Chunk) (err error) {
	if w.stale {
		return ErrStale
	}
	uncertain := func(n keyNote) bool { return n.incomplete && n.behind(w.readers) != 0 }
	if !slices.ContainsFunc(slices.Collect(maps.Values(w.changed)), uncertain) {
		return nil
	}
	var decoder resultset.Decoder
	var row []change.Value
	var key []byte
	for rows := chunk.Rows; len(rows) > 0; {
		if row, rows, err = decoder.Next(w.projection.read, rows); err != nil {
			return err
		}
		key, _ = appendKey(key[:0], w.Table().Key, row, nil)
		if uncertain(w.changed[string(key)]) {
			return ErrStale
		}
	}
	return nil
}

// spoil makes the windows on a table stale.
func (p *parser) spoil(table change.TableName) {
	p.spoilRemovals(table)
	for _, w := range p.windows {
		w.stale = w.stale || w.watches(table)
	}
	if p.journal != nil {
		p.journal.logOf(table).redefine(p.begun)
	}
}

func (p *parser) spoilAll() {
	for _, r := range p.removals {
		r.stale = true
	}
	for _, w := range p.windows {
		w.stale = true
	}
	if p.journal != nil {
		p.journal.obstructAll(floor{p.begun, TableDDL})
	}
}

// notice tells the snapshots of a table about committed rows.
func (p *parser) notice(bound *binding, plain []byte) error {
	if len(p.removals) > 0 {
		if err := p.noteForRemovals(bound, plain); err != nil {
			return err
		}
	}
	table, takers := bound.stored, bound.audience
	var watching []*Window
	for _, w := range p.windows {
		if !w.watches(table.TableName) {
			continue
		}
		w.stale = w.projection != bound.projection
		watching = append(watching, w)
	}
	movers := p.movers(bound.projection, takers.reads&^takers.updates&^p.ahead())
	log, awaiting := p.journalOf(bound)
	if len(watching)+len(movers) == 0 && log == nil {
		return nil
	}
	defer p.flushJournal()
	return eachChange(bound, plain, func(c *rowChange, keyed bool) {
		took := takers.of(c.before, c.after)
		var followed DestinationSet
		for _, m := range movers {
			if keyed && c.before != nil && m.follow(c, p.limits.notes()) {
				followed |= m.only
			}
		}
		if len(table.Key) == 0 && c.after == nil {
			took |= takers.inserts // see withhold
		}
		if log != nil {
			p.journalChange(log, c, keyed && len(table.Key) > 0, took, followed, takers.reads, awaiting)
		}
		for _, w := range watching {
			switch {
			case w.stale:
			case len(table.Key) == 0:
				if took&takers.reads != 0 {
					w.lastChange = p.walker.tx.Position
				}
			case !keyed:
				w.stale = true
			case w.journal == nil:
				w.note(c, took, followed)
			}
		}
	})
}

// notes bounds the bytes of a window, and of a destination's MovedRows.
func (l limits) notes() int { return l.run * 16 }

// eachChange visits the rows of an event. Keyed is false if an image lacks a key column.
func eachChange(bound *binding, plain []byte, visit func(c *rowChange, keyed bool)) error {
	rows, err := binlog.ParsePlainRows(plain)
	if err != nil {
		return err
	}
	var decoder binlog.Decoder
	var sieve sieve
	var c rowChange
	for decoder.Reset(bound.layout, rows); ; {
		c.before, c.after, err = decoder.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if c.before, c.after, err = sieve.narrow(bound.projection, c.before, c.after); err != nil {
			return err
		}
		c.whole = !slices.ContainsFunc(bound.captured(c.after), isAbsent)
		hasOld, hasNew := true, true
		if c.before != nil {
			c.oldKey, hasOld = appendKey(c.oldKey[:0], bound.stored.Key, c.before, nil)
		}
		if c.after != nil {
			c.newKey, hasNew = appendKey(c.newKey[:0], bound.stored.Key, c.after, c.before)
		}
		if c.before != nil || c.after != nil {
			visit(&c, hasOld && hasNew)
		}
	}
}
