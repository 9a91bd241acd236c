package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/direct"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog"
	"github.com/millrace-cdc/millrace/pipeline/internal/resultset"
)

// decoder is one worker of stage 3. It allocates nothing per row.
type decoder struct {
	outlets []outlet         // one for each destination
	direct  []direct.Encoder // parallel to outlets, or nil
	server  string
	stats   *Stats
	end     *ending
	runs    *conveyor

	// part receives the records. wanted is its expected size for each destination.
	part   *part
	wanted []extent
	// blocked is the time that the current run has waited for room.
	blocked atomic.Int64

	rows        binlog.Decoder
	selected    resultset.Decoder
	selectedRow resultset.Row
	masks       masker
	event       change.Event
	key         []byte
	sieve       sieve
	// discarded receives the records that are encoded only to advance the numbering.
	discarded change.Buffer
}

// outlet is a decoder's state for one destination.
type outlet struct {
	sink    Sink
	encoder change.Encoder
	packer  change.Packer // nil for most sinks
	waiter  change.Waiter
	// numbering is the current transaction's numbering, or nil.
	numbering *change.Numbering
	usage
	// rowStart is the buffer's length before the row that encodeDirect is encoding.
	rowStart struct{ bytes, records int }
}

func (o *outlet) encode(e *change.Event, out *change.Buffer) error {
	e.Waiter, e.Numbering = o.waiter, o.numbering
	if err := o.encoder.Encode(e, out); err != nil {
		return o.explain(err)
	}
	return nil
}

func (o *outlet) explain(err error) error {
	if named, ok := o.sink.(interface{ Name() string }); ok {
		return fmt.Errorf("sink %s: %w", named.Name(), err)
	}
	return err
}

func newDecoder(config *Config, end *ending, runs *conveyor) *decoder {
	d := &decoder{
		server: config.Server.Identity, stats: config.Stats, end: end, runs: runs,
		wanted: make([]extent, len(config.Destinations)),
	}
	for i, destination := range config.Destinations {
		d.outlets = append(d.outlets, outlet{
			sink: destination.Sink, encoder: destination.Sink.NewEncoder(), packer: newPacker(destination.Sink),
			waiter: &waiter{ctx: end.waits, list: &config.Stats.waiting, destination: i},
		})
	}
	d.direct = directEncoders(d.outlets)
	return d
}

func (d *decoder) run() {
	for r := range d.runs.undecoded {
		start := time.Now()
		err := d.decode(r)
		last := d.part
		if err != nil {
			d.fail(r, err)
		} else {
			last.err = r.err
		}
		d.closeRun(r)
		blocked := d.blocked.Swap(0)
		d.stats.Decode.Blocked.Add(blocked)
		addSince(&d.stats.Decode.Busy, start.Add(time.Duration(blocked)))
		last.decoded <- struct{}{}
		d.runs.decoding.Done()
	}
}

func (d *decoder) decode(r *run) error {
	if err := d.openRun(r); err != nil {
		return err
	}
	d.numberWith(r.numberings)
	for i := range r.steps {
		s := &r.steps[i]
		if err := d.decodeStep(r, s); err != nil {
			return d.explain(r, s, err)
		}
	}
	if r.err == nil {
		return nil
	}
	if d.part.continues && r.failed > d.part.tx { // the store must be able to end before the failure
		if err := d.cut(&step{kind: beginStep, tx: r.failed}, r.boundaries.seq(r.failed)); err != nil {
			return err
		}
	}
	d.part.settle(r.failed)
	return nil
}

func (d *decoder) decodeStep(r *run, s *step) error {
	d.event = change.Event{Tx: &r.txs[s.tx], Seq: s.seq, Origin: s.origin}
	switch s.kind {
	case beginStep:
		if err := d.beforeTransaction(s); err != nil {
			return err
		}
		if r.numberings != nil {
			d.beginNumbering(r, s)
		}
		return d.encode(r, s, change.Begin)
	case rowsStep:
		return d.decodeRows(r, s)
	case chunkStep:
		return d.decodeMarkedChunk(r, s)
	case heartbeatStep:
		return d.encode(r, s, change.Heartbeat)
	case statementStep:
		d.event.Statement = s.statement
		return d.encode(r, s, change.DDL)
	default:
		return d.encode(r, s, change.Commit)
	}
}

func (d *decoder) explain(r *run, s *step, err error) error {
	switch {
	case d.end.interrupted(err) || errors.Is(err, errInterrupted):
		return errInterrupted
	case s.kind == chunkStep:
		return fmt.Errorf("snapshot of %w; %w", s.binding.explain(err), ErrChunk)
	case s.kind == heartbeatStep:
		return fmt.Errorf("a heartbeat: %w", err)
	}
	tx := &r.txs[s.tx]
	err = fmt.Errorf("%w; if the cause cannot be fixed, %s", err, skipAdvice)
	return &TransactionError{Server: d.server, Position: tx.Position, GTID: tx.GTID, Err: err}
}

// fail ends the stream at the current transaction.
func (d *decoder) fail(r *run, err error) {
	d.part.err = err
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
	e.Table, e.Row, e.Query = s.binding.table, s.row, r.raw[s.query.start:s.query.end]
	if err := d.encodeRowsDirect(r, s, rows.Op); err != nil {
		return s.binding.explain(err)
	}
	for ; ; d.nextRow() {
		e.Before, e.After, err = d.rows.Next()
		if err != nil {
			if errors.Is(err, io.EOF) {
				return nil
			}
			return s.binding.explain(err)
		}
		op := rows.Op
		if s.sifted || s.binding.rowEnd >= 0 {
			if e.Before, e.After, err = d.sieve.narrow(s.binding.projection, e.Before, e.After); err != nil {
				return s.binding.explain(err)
			}
			op = opOf(e.Before, e.After)
		}
		if op == 0 && s.sifted {
			e.Origin.InTx-- // as in the parser's tally, this row is not counted
		}
		e.Last = e.Origin.Index == s.lastRow
		if op != 0 {
			if err := d.encodeRow(r, s, op); err != nil {
				return s.binding.explain(err)
			}
		}
	}
}

func (d *decoder) nextRow() {
	e := &d.event
	e.Seq += seqsPerEvent
	e.Row++
	e.Origin.Index++
	e.Origin.InTx++
}

func (d *decoder) encodeRow(r *run, s *step, op change.Op) error {
	e, p := &d.event, s.binding.projection
	if p.doubts != nil {
		if err := cmp.Or(p.checkLabels(e.Before), p.checkLabels(e.After)); err != nil {
			return err
		}
	}
	e.Before, e.After = p.captured(e.Before), p.captured(e.After)
	if p.masks != nil {
		d.masks.apply(p, e.Before, e.After)
	}
	if err := d.beforeRow(s); err != nil {
		return err
	}
	if op == change.Delete && s.rescue != 0 {
		if err := d.rescue(r, s); err != nil {
			return err
		}
	}
	return d.encode(r, s, op)
}

// encode gives the current event to the encoder of each destination that does not have it yet.
func (d *decoder) encode(r *run, s *step, op change.Op) error {
	e := &d.event
	e.Op = op
	for i := range d.outlets {
		var err error
		switch o := &d.outlets[i]; {
		case d.lacks(r, s, i):
			err = o.encode(e, &d.part.out[i])
		case op.IsRow() && !s.skip.Has(i) && d.resumesNumbering(r, i):
			err = d.recount(o)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// lacks reports whether a destination still needs the current event.
func (d *decoder) lacks(r *run, s *step, destination int) bool {
	if s.skip.Has(destination) {
		return false
	}
	if r.held == nil || s.kind == chunkStep || r.held[destination] == nil {
		return true
	}
	e := &d.event
	if e.Op == change.Begin && d.resumesNumbering(r, destination) {
		return false // its message was sent with the first rows
	}
	return !r.held[destination].Holds(&change.Record{Op: e.Op, Table: e.TableName(), Tx: e.Tx, Row: e.Row})
}
