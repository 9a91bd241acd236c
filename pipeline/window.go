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
	room    int // bytes left for changed
}

// keyNote is what the stream has sent of one key while a window was open.
//
// Invariant: a destination is spared the chunk's row only if a change gave it the
// row whole, or told it that the row is gone. Any other gets a row that is no older
// than the changes that it took.
type keyNote struct {
	// whole and removed have the destinations by the last change that each took.
	whole, removed DestinationSet
	// gone says that the last change removed the key.
	gone bool
	// partial says that a destination took a change that lacks columns, after which
	// the chunk's row can be neither dropped nor trusted.
	partial bool
	// image replaces the chunk's row if a destination took the key's removal and not
	// its return: the chunk may have the row from before the removal.
	image []change.Value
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
func (w *Window) note(c *rowChange, took, followed, readers DestinationSet) {
	if c.after == nil || c.moves() {
		n := w.changed[string(c.oldKey)]
		n.whole, n.removed, n.gone, n.image = n.whole&^took, n.removed|took|followed, true, nil
		w.put(c.oldKey, n)
	}
	if c.after == nil {
		return
	}
	n := w.changed[string(c.newKey)]
	n.whole, n.removed, n.gone, n.image = n.whole|took, n.removed&^took, false, nil
	n.partial = n.partial || !c.whole && (took|n.removed)&readers != 0
	if c.whole && n.removed&readers != 0 {
		n.image = overlay(nil, c.after)
	}
	w.put(c.newKey, n)
}

func (w *Window) put(key []byte, n keyNote) {
	if w.changed == nil {
		w.changed = map[string]keyNote{}
	}
	earlier, known := w.changed[string(key)]
	if !known {
		w.room -= len(key) + 2*noteOverhead
	}
	w.room -= imageSize(n.image) - imageSize(earlier.image)
	w.changed[string(key)], w.stale = n, w.stale || w.room < 0
}

// check fails if the chunk cannot be told from what the stream has sent.
func (w *Window) check(chunk Chunk) (err error) {
	if w.stale {
		return ErrStale
	}
	if !slices.ContainsFunc(slices.Collect(maps.Values(w.changed)), func(n keyNote) bool { return n.partial }) {
		return nil
	}
	var decoder resultset.Decoder
	var row []change.Value
	var key []byte
	for rows := chunk.Rows; len(rows) > 0; {
		if row, rows, err = decoder.Next(w.Table().Columns, rows); err != nil {
			return err
		}
		key, _ = appendKey(key[:0], w.Table().Key, row, nil)
		if w.changed[string(key)].partial {
			return ErrStale
		}
	}
	return nil
}

// spoil makes the windows on a table stale.
func (p *parser) spoil(table change.TableName) {
	for _, w := range p.windows {
		w.stale = w.stale || w.watches(table)
	}
}

func (p *parser) spoilAll() {
	for _, w := range p.windows {
		w.stale = true
	}
}

// notice tells the snapshots of a table about committed rows.
func (p *parser) notice(bound *binding, plain []byte) error {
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
	if len(watching)+len(movers) == 0 {
		return nil
	}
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
		for _, w := range watching {
			switch {
			case w.stale:
			case len(table.Key) == 0:
				w.stale = took&takers.reads != 0
			case !keyed:
				w.stale = true
			default:
				w.note(c, took, followed, takers.reads)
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
	var scratch [2][]change.Value
	var c rowChange
	for decoder.Reset(bound.layout, rows); ; {
		c.before, c.after, err = decoder.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if bound.rowEnd >= 0 {
			c.before, c.after = bound.current(c.before, &scratch[0]), bound.current(c.after, &scratch[1])
		}
		c.whole = !slices.ContainsFunc(c.after, func(v change.Value) bool { return v.State == change.Absent })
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
