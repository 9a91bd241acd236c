package pipeline

import (
	"context"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/resultset"
)

// A Removal sends deletes for keys that a destination has stored but that a table no longer has.
//
// Such keys are read from the destination. They may be masked, chosen by a route, or from an old
// definition, so no SELECT can tell whether they have come back. The stream is used for that instead.
// The caller
//
//  1. calls [Merger.Watch], which records the keys that the stream forwards from then on;
//  2. waits until the destination has everything earlier, and drops the keys that have a newer message there;
//  3. calls [Merger.Remove], which sends the rest, minus the recorded keys.
//
// So no delete follows a newer message for its key. A Removal can be used only once.
//
// Deprecated: Exported only for Millrace's own packages.
type Removal struct {
	// Keys is the result of [Selection.AsSent].
	Keys Selection
	// Current is the table as events have it now, or nil if there is no such table.
	Current *change.Table
	// Meets reports whether a table's messages can have the same keys. The parser calls it.
	Meets func(change.TableName) bool

	closed atomic.Bool

	// Only the parser may use the remaining fields.
	stale bool
	noted map[string]bool
	room  int
	masks masker
}

// Close may be called more than once.
func (r *Removal) Close() { r.closed.Store(true) }

func (r *Removal) isClosed() bool { return r.closed.Load() }

func (r *Removal) watches(table change.TableName) bool {
	return !r.stale && !r.isClosed() && table.Name != "" && r.Meets(table)
}

// Watch begins a removal once the stream has reached after. It returns a Seq. A destination
// that has passed that Seq has stored every change that the removal does not record. The
// removal must be closed.
func (m *Merger) Watch(ctx context.Context, r *Removal, after *change.Checkpoint) (seq uint64, err error) {
	err = m.store(ctx, after, func() {
		p, name := m.parser, r.Keys.Table().TableName
		var current *change.Table // as the caller has read it from a checkpoint
		if now, _ := NewCatalog(p.Server, p.tables.definitions()).Selection(name, p.Filter); now.projection != nil {
			current = now.Sent()
		}
		r.stale, r.noted, r.room = !reflect.DeepEqual(current, r.Current), map[string]bool{}, p.limits.notes()
		p.removals, seq = append(p.removals, r), p.at.Seq
	})
	return seq, err
}

// Remove sends a delete for each of rows, which are in the form that Selection.Each takes,
// and closes the removal. It counts the rows that it skipped because their keys were
// recorded. Accept is as in Chunk, and receives the number of deletes.
func (m *Merger) Remove(ctx context.Context, r *Removal, rows []byte, accept func(count int) DestinationSet) (spared int, err error) {
	defer r.Close()
	err = m.call(ctx, nil, func() error {
		r.Close()
		if r.stale {
			return ErrStale
		}
		var chunk Chunk
		var decoder resultset.Decoder
		var key []byte
		for table := r.Keys.Table(); len(rows) > 0; {
			image, rest, err := decoder.Next(table.Columns, rows)
			if err != nil {
				return err
			}
			key, _ = appendKey(key[:0], table.Key, image, nil)
			if r.noted[string(key)] {
				spared++
			} else {
				chunk.Expected, chunk.Wanted = append(chunk.Expected, rows[:len(rows)-len(rest)]...), chunk.Wanted+1
			}
			rows = rest
		}
		chunk.Accept = func() DestinationSet { return accept(chunk.Wanted) }
		return m.parser.addChunk(&Window{Selection: r.Keys}, chunk)
	})
	return spared, err
}

// spoilRemovals is called after DDL on a table, and after a snapshot sends rows of it.
func (p *parser) spoilRemovals(table change.TableName) {
	for _, r := range p.removals {
		r.stale = r.stale || r.watches(table)
	}
}

// noteForRemovals tells the removals about committed rows.
func (p *parser) noteForRemovals(bound *binding, plain []byte) error {
	for _, r := range p.removals {
		if !r.watches(bound.table.TableName) {
			continue
		}
		columns := r.columnsIn(bound.table)
		err := eachChange(bound, plain, func(c *rowChange, _ bool) {
			r.masks.apply(bound.projection, c.before, c.after)
			r.note(columns, c.before, nil)
			r.note(columns, c.after, c.before)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// columnsIn finds the columns of the removal's keys. A table that lacks one can have
// the same keys only as its own key, renamed or bare.
func (r *Removal) columnsIn(table *change.Table) (columns []int) {
	keys := r.Keys.Table()
	for _, i := range keys.Key {
		place := slices.IndexFunc(table.Columns, func(c change.Column) bool { return c.Name == keys.Columns[i].Name })
		if place < 0 {
			return table.Key
		}
		columns = append(columns, place)
	}
	return columns
}

func (r *Removal) note(columns []int, image, earlier []change.Value) {
	if image == nil || r.stale {
		return
	}
	key, known := appendKey(nil, columns, image, earlier)
	if !r.noted[string(key)] {
		r.noted[string(key)], r.room = true, r.room-len(key)-noteOverhead
	}
	r.stale = !known || r.room < 0
}
