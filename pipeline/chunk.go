package pipeline

import (
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// chunkEdits says how the stream's own changes alter a chunk for each destination.
type chunkEdits struct {
	changed map[string]keyNote
	moved   []movedRow
	// starts and ends have the destinations that get a marker before and after the chunk.
	starts, ends DestinationSet
}

// movedRow is a row that a chunk carries for one destination. See MovedRows.
type movedRow struct {
	only  DestinationSet
	image []change.Value
}

// addMoved adds a destination's owed rows to the chunk, and excludes all of its moved rows from
// the chunk's own rows.
func (c *chunkEdits) addMoved(m mover, room int) (size int) {
	for _, image := range m.take(room) {
		c.moved, size = append(c.moved, movedRow{m.only, image}), size+imageSize(image)
	}
	if c.changed == nil && len(m.sent) > 0 {
		c.changed = map[string]keyNote{}
	}
	for key := range m.sent {
		note := c.changed[key]
		note.whole |= m.only
		c.changed[key] = note
	}
	return size
}

// decodeMarkedChunk encodes a chunk between its markers. They share its checkpoint, so
// they are delivered exactly when its rows are.
func (d *decoder) decodeMarkedChunk(r *run, s *step) error {
	mark := func(op change.Op, destinations DestinationSet) error {
		d.event = change.Event{Tx: d.event.Tx, Seq: d.event.Seq, Table: s.binding.table}
		return d.encode(r, &step{kind: chunkStep, skip: ^destinations}, op)
	}
	if err := mark(change.SnapshotStart, s.edits.starts); err != nil {
		return err
	}
	if err := d.decodeChunk(r, s); err != nil {
		return err
	}
	return mark(change.SnapshotEnd, s.edits.ends)
}

// decodeChunk encodes a chunk's rows for the destinations that have not received them from the
// stream. It also encodes deletes for expected rows that are missing or filtered out.
func (d *decoder) decodeChunk(r *run, s *step) error {
	table, others := s.binding.stored, s.skip
	e := &d.event
	e.Table = s.binding.table
	expected := r.raw[s.end:]
	var found map[string]bool
	if len(expected) > 0 {
		found = map[string]bool{}
	}
	rows, err := d.encodeChunkDirect(r, s)
	if err != nil {
		return err
	}
	for ; len(rows) > 0; e.Seq += seqsPerEvent {
		if e.After, rows, err = d.selected.Next(s.binding.read, rows); err != nil {
			return err
		}
		if s.edits.changed != nil || found != nil {
			d.key, _ = appendKey(d.key[:0], table.Key, e.After, nil)
			note := s.edits.changed[string(d.key)]
			s.skip = others | note.sparedRow()
			note.patch(e.After)
		}
		matches, err := d.sieve.matches(s.binding.projection, e.After)
		if err != nil {
			return err
		}
		if !matches {
			continue
		}
		if found != nil {
			found[string(d.key)] = true
		}
		if err := d.encodeCopied(r, s, change.Read); err != nil {
			return err
		}
	}
	for _, row := range s.edits.moved {
		s.skip, e.After = ^row.only, row.image
		if err := d.encodeCopied(r, s, change.Read); err != nil {
			return err
		}
		e.Seq += seqsPerEvent
	}
	for e.After = nil; len(expected) > 0; e.Seq += seqsPerEvent {
		if e.Before, expected, err = d.selected.Next(table.Columns, expected); err != nil {
			return err
		}
		d.key, _ = appendKey(d.key[:0], table.Key, e.Before, nil)
		note, changed := s.edits.changed[string(d.key)]
		if found[string(d.key)] || changed && !note.gone {
			continue
		}
		for i := range e.Before {
			if !slices.Contains(table.Key, i) {
				e.Before[i] = change.Value{}
			}
		}
		s.skip = others | note.removed
		if err := d.encodeCopied(r, s, change.Delete); err != nil {
			return err
		}
	}
	return nil
}

// encodeCopied encodes a snapshot row. It does not examine a row that no destination gets.
func (d *decoder) encodeCopied(r *run, s *step, op change.Op) error {
	if ^s.skip == 0 {
		return nil
	}
	return d.encodeRow(r, s, op)
}
