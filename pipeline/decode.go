package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog"
)

// decoder is one worker of stage 3. It allocates nothing per row.
type decoder struct {
	encoders []change.Encoder
	stats    *Stats

	rows  binlog.Decoder
	event change.Event
	// Scratch for the images of system-versioned tables.
	before, after []change.Value
}

func newDecoder(destinations []Destination, stats *Stats) *decoder {
	d := &decoder{stats: stats}
	for _, destination := range destinations {
		d.encoders = append(d.encoders, destination.Sink.NewEncoder())
	}
	return d
}

func (d *decoder) run(runs *conveyor) {
	for r := range runs.undecoded {
		start := time.Now()
		r.err = d.decode(r)
		runs.recharge(r)
		addSince(&d.stats.Decode.Busy, start)
		r.decoded <- struct{}{}
	}
}

func (d *decoder) decode(r *run) error {
	for i := range r.steps {
		s := &r.steps[i]
		d.event = change.Event{Tx: &r.txs[s.tx], Seq: s.seq, Origin: s.origin}
		var err error
		switch s.kind {
		case beginStep:
			err = d.encode(r, change.Begin)
		case rowsStep:
			err = d.decodeRows(r, s)
		case statementStep:
			d.event.Statement = s.statement
			err = d.encode(r, change.DDL)
		case commitStep:
			err = d.encode(r, change.Commit)
		}
		if err != nil {
			return fmt.Errorf("in the transaction at %s: %w", d.event.Tx.Position, err)
		}
	}
	return nil
}

func (d *decoder) decodeRows(r *run, s *step) error {
	rows, err := binlog.ParsePlainRows(r.raw[s.start:s.end])
	if err != nil {
		return s.binding.explain(err)
	}
	d.rows.Reset(s.binding.layout, rows)
	e := &d.event
	e.Table, e.Row = s.binding.table, s.row
	for {
		e.Before, e.After, err = d.rows.Next()
		if err != nil {
			if errors.Is(err, io.EOF) {
				return nil
			}
			return s.binding.explain(err)
		}
		op := rows.Op
		if s.binding.rowEnd >= 0 {
			op = d.keepCurrent(s.binding.projection)
		}
		if s.binding.doubts != nil {
			if err := cmp.Or(s.binding.checkLabels(e.Before), s.binding.checkLabels(e.After)); err != nil {
				return s.binding.explain(err)
			}
		}
		e.Last = e.Origin.Index == s.lastRow
		if op != 0 {
			if err := d.encode(r, op); err != nil {
				return s.binding.explain(err)
			}
		}
		e.Seq += seqsPerEvent
		e.Row++
		e.Origin.Index++
		e.Origin.InTx++
	}
}

// encode gives the current event to the encoder of each destination that lacks it.
func (d *decoder) encode(r *run, op change.Op) error {
	e := &d.event
	e.Op = op
	for i, encoder := range d.encoders {
		if r.held != nil && r.held[i] != nil && r.held[i].Holds(&change.Record{Op: op, Table: e.TableName(), Tx: e.Tx, Row: e.Row}) {
			continue
		}
		if err := encoder.Encode(e, &r.out[i]); err != nil {
			return err
		}
	}
	return nil
}

// keepCurrent removes the history rows of a system-versioned table from the
// current event, and returns the operation that is left, or 0.
func (d *decoder) keepCurrent(p *projection) change.Op {
	e := &d.event
	e.Before, e.After = p.current(e.Before, &d.before), p.current(e.After, &d.after)
	switch {
	case e.Before != nil && e.After != nil:
		return change.Update
	case e.Before != nil:
		return change.Delete
	case e.After != nil:
		return change.Insert
	}
	return 0
}
