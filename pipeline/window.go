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

// A Window records which changes of one table the stream forwards while a chunk is being read.
//
// Deprecated: Exported only for Millrace's own packages.
type Window struct {
	Selection
	// Forwarded is the stream's checkpoint when the window opened.
	Forwarded *change.Checkpoint

	closed atomic.Bool

	// Only the parser may use the remaining fields until the window closes.
	stale   bool
	changed map[string]keyNote
	// readers has the destinations that take the table's snapshot.
	readers DestinationSet
	// These are the bytes still available for the keys and for the images in changed.
	room, imageRoom int
	// lastChange is the start of the latest transaction that changed a keyless table.
	lastChange change.Position
	// journal is set if the window is backdated, and since is the journal clock that it is
	// backdated to. Keys are then recorded in the journal, and are copied into changed only
	// when the chunk is merged.
	journal *journal
	since   uint64
}

// keyNote records what the stream has sent for one key while a window was open.
//
// Invariant: the chunk's row is withheld from a destination only if a change gave that
// destination the whole row, or told it that the row is gone. Every other destination
// gets a row that is no older than the changes that it received.
type keyNote struct {
	// took has the destinations that received any change. Of those, whole has the ones that
	// have all of the row's columns, and removed has the ones whose last change was the
	// row's removal.
	took, whole, removed DestinationSet
	// gone is true if the last change removed the key.
	gone bool
	// image has the latest logged value of each column. The chunk's row is from some moment
	// in the window, so overlaying image on it gives the current row.
	image []change.Value
	// incomplete is true if a change is missing from image, which is then nil.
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
	// whole is true if after has every column.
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

// note records a change that the destinations in took received. The destinations in
// followed track the row to its new key, and must not get it under the old key.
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
	// The chunk may have an earlier row with this key, whose other columns do not belong to this row.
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

// put stores a note. When memory runs out, it drops the image before it invalidates the
// window, because the image's row may be in another chunk.
func (w *Window) put(key []byte, n keyNote) {
	if w.changed == nil {
		w.changed = map[string]keyNote{}
	}
	earlier, known := w.changed[string(key)]
	if !known {
		w.room -= len(key) + 2*noteOverhead
	}
	w.imageRoom += imageSize(earlier.image)
	// Allow one image of any size, or a large row that keeps changing could never be snapshotted.
	if n.image != nil && w.imageRoom < 0 {
		n.image, n.incomplete = nil, true
	}
	w.imageRoom -= imageSize(n.image)
	w.changed[string(key)], w.stale = n, w.stale || w.room < 0
}

// check fails if the chunk cannot be reconciled with what the stream has sent.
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

// spoil marks the windows on a table as stale.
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

// eachChange visits the rows of an event. keyed is false if an image lacks a key column.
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
