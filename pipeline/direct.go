package pipeline

import (
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/direct"
)

// This file implements direct encoding: rows go straight from their stored form to messages,
// without being decoded into values. Every destination must support it. Once one declines a row,
// the rest of the step uses the general path.
//
// A row of more than largeRow bytes also uses the general path, because beforeRow needs its values
// to reserve room.

// directEncoders returns nil unless every outlet has a direct encoder.
func directEncoders(outlets []outlet) (encoders []direct.Encoder) {
	for i := range outlets {
		encoder, ok := outlets[i].encoder.(direct.Encoder)
		if !ok {
			return nil
		}
		encoders = append(encoders, encoder)
	}
	return encoders
}

// mayGoDirect reports whether the pipeline itself needs none of a step's values.
func (d *decoder) mayGoDirect(s *step) bool {
	p := s.binding.projection
	if s.sifted || s.kind == chunkStep && p.tests != nil || len(p.read) > len(p.stored.Columns) {
		return false
	}
	return d.direct != nil && p.masks == nil && p.doubts == nil && p.rowEnd < 0 && s.rescue == 0
}

// encodeRowsDirect leaves d.rows and d.event at the first row that it has not encoded.
func (d *decoder) encodeRowsDirect(r *run, s *step, op change.Op) error {
	if mayRecount := r.held != nil && r.numberings != nil; mayRecount || !d.mayGoDirect(s) {
		return nil
	}
	e := &d.event
	for e.Op = op; d.rows.Direct(largeRow); d.nextRow() {
		e.Last = e.Origin.Index == s.lastRow
		if err := d.beforeRow(s); err != nil {
			return err
		}
		if !d.encodeDirect(r, s, &d.rows) || !d.rows.Skip() {
			break
		}
	}
	return nil
}

// encodeChunkDirect returns the rows that it has not encoded.
func (d *decoder) encodeChunkDirect(r *run, s *step) (rows []byte, err error) {
	rows = r.raw[:s.end]
	if needsKeys := len(s.edits.changed) > 0 || len(r.raw) > s.end; needsKeys || !d.mayGoDirect(s) {
		return rows, nil
	}
	e, row := &d.event, &d.selectedRow
	defer row.Reset(nil, nil)
	for e.Op = change.Read; len(rows) > 0; e.Seq += seqsPerEvent {
		if err := d.beforeRow(s); err != nil {
			return nil, err
		}
		row.Reset(e.Table.Columns, rows[:min(len(rows), largeRow)])
		if !d.encodeDirect(r, s, row) || row.Size() == 0 {
			break
		}
		rows = rows[row.Size():]
	}
	return rows, nil
}

// encodeDirect encodes a row either for every destination that needs it, or for none.
func (d *decoder) encodeDirect(r *run, s *step, row direct.Row) bool {
	for i, encoder := range d.direct {
		o, out := &d.outlets[i], &d.part.out[i]
		o.rowStart.bytes, o.rowStart.records = len(out.Bytes), len(out.Records)
		d.event.Waiter, d.event.Numbering = o.waiter, o.numbering
		if d.lacks(r, s, i) && !encoder.EncodeDirect(&d.event, row, out) {
			d.takeBackRow(d.outlets[:i])
			return false
		}
	}
	return true
}

func (d *decoder) takeBackRow(outlets []outlet) {
	for i := range outlets {
		start, out := outlets[i].rowStart, &d.part.out[i]
		out.Bytes, out.Records = out.Bytes[:start.bytes], slices.Delete(out.Records, start.records, len(out.Records))
	}
}
