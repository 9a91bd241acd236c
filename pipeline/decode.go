package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog"
	"github.com/millrace-cdc/millrace/pipeline/internal/resultset"
)

// decoder is one worker of stage 3. It allocates nothing per row.
type decoder struct {
	outlets []outlet // one for each destination
	server  string
	stats   *Stats
	end     *ending

	rows     binlog.Decoder
	selected resultset.Decoder
	masks    masker
	event    change.Event
	key      []byte
	// Scratch for the images of system-versioned tables.
	before, after []change.Value
}

// outlet is a decoder's way to one destination.
type outlet struct {
	sink    Sink
	encoder change.Encoder
	waiter  change.Waiter
	yield   yield
	// settled is the number of the run's records that precede the current transaction.
	settled int
}

func (o *outlet) explain(err error) error {
	if named, ok := o.sink.(interface{ Name() string }); ok {
		return fmt.Errorf("sink %s: %w", named.Name(), err)
	}
	return err
}

func newDecoder(config *Config, end *ending) *decoder {
	d := &decoder{server: config.Server.Identity, stats: config.Stats, end: end}
	for i, destination := range config.Destinations {
		d.outlets = append(d.outlets, outlet{
			sink: destination.Sink, encoder: destination.Sink.NewEncoder(),
			waiter: &waiter{ctx: end.waits, list: &config.Stats.waiting, destination: i},
		})
	}
	return d
}

func (d *decoder) run(runs *conveyor) {
	for r := range runs.undecoded {
		start := time.Now()
		d.reserve(r)
		if err := d.decode(r); err != nil {
			d.fail(r, err)
		}
		d.learn(r)
		runs.recharge(r)
		addSince(&d.stats.Decode.Busy, start)
		r.decoded <- struct{}{}
		runs.decoding.Done()
	}
}

// yield is what an encoder has lately made of one unit of a run's cost.
type yield struct{ bytes, records float64 }

// reserve sizes a run's buffers in one step. Growing them by append would leave
// each outgrown array behind, held by its records and counted nowhere.
func (d *decoder) reserve(r *run) {
	const margin = 1.125
	for i := range d.outlets {
		out, yield := &r.out[i], d.outlets[i].yield
		if bytes := yield.bytes * float64(r.cost); float64(cap(out.Bytes)) < bytes {
			out.Bytes = make([]byte, 0, int(min(bytes*margin, maxReserve)))
		}
		if records := yield.records * float64(r.cost); float64(cap(out.Records)) < records {
			out.Records = make([]change.Record, 0, int(min(records*margin, maxReserve/rowCost)))
		}
	}
}

// maxReserve limits what a wrong guess can cost.
const maxReserve = 4 << 20

func (d *decoder) learn(r *run) {
	for i := range d.outlets {
		if out, cost := &r.out[i], float64(r.cost); cost > 0 {
			d.outlets[i].yield = yield{float64(len(out.Bytes)) / cost, float64(len(out.Records)) / cost}
		}
	}
}

func (d *decoder) decode(r *run) error {
	for i := range r.steps {
		s := &r.steps[i]
		if i == 0 || s.kind == beginStep {
			for j := range d.outlets {
				d.outlets[j].settled = len(r.out[j].Records)
			}
		}
		if err := d.decodeStep(r, s); err != nil {
			r.failed = s.tx
			return d.explain(r, s, err)
		}
	}
	return nil
}

func (d *decoder) decodeStep(r *run, s *step) error {
	d.event = change.Event{Tx: &r.txs[s.tx], Seq: s.seq, Origin: s.origin}
	switch s.kind {
	case beginStep:
		return d.encode(r, s, change.Begin)
	case rowsStep:
		return d.decodeRows(r, s)
	case chunkStep:
		return d.decodeChunk(r, s)
	case statementStep:
		d.event.Statement = s.statement
		return d.encode(r, s, change.DDL)
	default:
		return d.encode(r, s, change.Commit)
	}
}

func (d *decoder) explain(r *run, s *step, err error) error {
	switch {
	case d.end.interrupted(err):
		return errInterrupted
	case s.kind == chunkStep:
		return fmt.Errorf("copy %w; %w", s.binding.explain(err), ErrChunk)
	}
	tx := &r.txs[s.tx]
	err = fmt.Errorf("%w; if the cause cannot be fixed, %s", err, skipAdvice)
	return &TransactionError{Server: d.server, Position: tx.Position, GTID: tx.GTID, Err: err}
}

// fail takes back what was encoded of the failed transaction, for all destinations.
func (d *decoder) fail(r *run, err error) {
	r.err = err
	for i := range d.outlets {
		r.out[i].Records = slices.Delete(r.out[i].Records, d.outlets[i].settled, len(r.out[i].Records))
	}
	if !errors.Is(err, errInterrupted) {
		d.end.fail(r.firstSeq(), err)
	}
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
		e.Last = e.Origin.Index == s.lastRow
		if op != 0 {
			if err := d.encodeRow(r, s, op); err != nil {
				return s.binding.explain(err)
			}
		}
		e.Seq += seqsPerEvent
		e.Row++
		e.Origin.Index++
		e.Origin.InTx++
	}
}

func (d *decoder) encodeRow(r *run, s *step, op change.Op) error {
	e, p := &d.event, s.binding.projection
	if p.doubts != nil {
		if err := cmp.Or(p.checkLabels(e.Before), p.checkLabels(e.After)); err != nil {
			return err
		}
	}
	if p.masks != nil {
		d.masks.apply(p, e.Before, e.After)
	}
	if op == change.Delete && s.rescue != 0 {
		if err := d.rescue(r, s); err != nil {
			return err
		}
	}
	return d.encode(r, s, op)
}

// encode gives the current event to the encoder of each destination that lacks it.
func (d *decoder) encode(r *run, s *step, op change.Op) error {
	e := &d.event
	e.Op = op
	for i := range d.outlets {
		if s.skip.Has(i) || r.held != nil && s.kind != chunkStep && r.held[i] != nil && r.held[i].Holds(&change.Record{Op: op, Table: e.TableName(), Tx: e.Tx, Row: e.Row}) {
			continue
		}
		o := &d.outlets[i]
		e.Waiter = o.waiter
		if err := o.encoder.Encode(e, &r.out[i]); err != nil {
			return o.explain(err)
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
