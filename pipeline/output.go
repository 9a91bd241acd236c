package pipeline

import (
	"runtime/debug"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog"
	"github.com/millrace-cdc/millrace/pipeline/internal/resultset"
)

// This file manages a decoder's memory. The decoder charges the budget before it lets a
// part grow, and starts a new part when one is full. Code that encodes rows must call
// beforeRow for each row, with decoder.event set to that row.

// extent is an amount of one destination's output.
type extent struct{ bytes, records, packed float64 }

func extentOf(out *change.Buffer) extent {
	var packed int
	if out.Pack != nil {
		packed, _ = out.Pack.Size()
	}
	return extent{float64(len(out.Bytes)), float64(len(out.Records)), float64(packed)}
}

func (x extent) plus(y extent) extent {
	return extent{x.bytes + y.bytes, x.records + y.records, x.packed + y.packed}
}

func (x extent) times(f float64) extent { return extent{x.bytes * f, x.records * f, x.packed * f} }
func (x extent) size() float64          { return x.bytes + x.records*float64(recordSize) + x.packed }

// usage tracks the output of one outlet's encoder.
type usage struct {
	// yield is the output per unit of cost in the last run. made is the output in the
	// current run's earlier parts.
	yield, made extent
	// length and capacity are those of Buffer.Bytes before the last row.
	length, capacity int
}

// openRun sizes the first part of a run from the last run's output.
func (d *decoder) openRun(r *run) error {
	d.part = r.first
	for i := range d.outlets {
		o := &d.outlets[i]
		o.made, d.wanted[i] = extent{}, o.yield.times(float64(r.cost))
	}
	return d.reserve()
}

// reserve sizes the current part's buffers for d.wanted, in one step and up to the part size.
func (d *decoder) reserve() error {
	const margin = 1.125
	var total float64
	for _, wanted := range d.wanted {
		total += wanted.size()
	}
	full := float64(d.runs.partSize)
	for i, wanted := range d.wanted {
		out := &d.part.out[i]
		if float64(cap(out.Bytes)) > 2*max(full, wanted.bytes) {
			out.Bytes = nil // a large row has enlarged it, and its unused capacity would fill a batch
		}
		d.outlets[i].length, d.outlets[i].capacity = 0, cap(out.Bytes)
		wanted = wanted.times(full / max(total, full))
		bytes, records := cap(out.Bytes), cap(out.Records)
		if float64(bytes) < wanted.bytes {
			bytes = int(wanted.bytes * margin)
		}
		if float64(records) < wanted.records {
			records = int(wanted.records*margin) + recordsPerRow
		}
		if err := d.grow(i, bytes, records); err != nil {
			return err
		}
	}
	return nil
}

// recordsPerRow covers a key change: a delete, its tombstone and an insert.
const recordsPerRow = 3

// beforeTransaction starts another part if the current one is full, or began inside
// the last transaction.
func (d *decoder) beforeTransaction(s *step) error {
	p := d.part
	p.settle(s.tx)
	if s.seq > p.firstSeq && (p.continues || p.filled() >= d.runs.partSize) {
		return d.cut(s, d.event.Seq)
	}
	return nil
}

// beforeRow makes room for the current event's records. Buffers double here, because
// append would grow them in small steps and leave four times their size as garbage.
func (d *decoder) beforeRow(s *step) error {
	e := &d.event
	d.noteOutgrown()
	d.pack()
	// A part ends inside a transaction only if that transaction fills much of the part.
	full := max(d.runs.partSize, d.part.settledSize+d.runs.partSize/2)
	if d.part.filled() >= full && (s.kind == chunkStep || e.Origin.InTx > 0) {
		if err := d.cut(s, d.event.Seq); err != nil {
			return err
		}
	}
	large := 0
	if s.end-s.start > largeRow {
		large = largeRowSize(e)
	}
	if len(e.Query) > largeRow {
		large += len(e.Query) + escapesOf(change.Text, e.Query)
	}
	for i := range d.outlets {
		o, out := &d.outlets[i], &d.part.out[i]
		bytes, records := cap(out.Bytes), cap(out.Records)
		// Assume that the next row is like the last, unless either is large.
		need := min(len(out.Bytes)-o.length, d.runs.partSize/16)
		if !s.skip.Has(i) {
			need += large
		}
		if len(out.Bytes)+need > bytes {
			bytes = len(out.Bytes) + need + min(len(out.Bytes), d.runs.partSize/2)
		}
		if n := len(out.Records); n > 0 && n+recordsPerRow > records {
			records = 2*n + recordsPerRow
		}
		o.length = len(out.Bytes)
		if bytes > cap(out.Bytes) || records > cap(out.Records) {
			if err := d.grow(i, bytes, records); err != nil {
				return err
			}
		}
	}
	return d.claim(d.part.footprint())
}

// largeRow is the size from which a row's values are measured before they are encoded.
const largeRow = 32 << 10

// largeRowSize returns the approximate size of a large row as JSON, and 0 for any other row.
func largeRowSize(e *change.Event) (size int) {
	images := [...][]change.Value{e.Before, e.After}
	for _, image := range images {
		for i := range image {
			size += len(image[i].Data)
		}
	}
	if size <= largeRow {
		return 0
	}
	for _, image := range images {
		for i := range image {
			size += escapesOf(e.Table.Columns[i].Type, image[i].Data)
		}
	}
	return size + size/32 + largeRow/2
}

// escapesOf estimates the bytes that JSON adds to a value. Text is sampled.
func escapesOf(kind change.Type, data []byte) (added int) {
	if kind >= change.Binary {
		return len(data) / 3
	}
	const stride = 61 // a prime, so that it does not align with patterns in the data
	for i := 0; i < len(data); i += stride {
		switch c := data[i]; {
		case c == '"' || c == '\\' || c == '\n' || c == '\r' || c == '\t':
			added += stride
		case c < ' ':
			added += stride * len("u0000")
		}
	}
	return added
}

// forgetRows drops references into a large run, and scratch buffers that the run has
// enlarged. Otherwise each worker would retain its largest row.
func (d *decoder) forgetRows(size int) {
	if size > d.runs.partSize {
		d.rows, d.selected, d.masks, d.event = binlog.Decoder{}, resultset.Decoder{}, masker{}, change.Event{}
		d.sieve, d.discarded = sieve{}, change.Buffer{}
	}
	if size > hugeRun {
		for i := range d.outlets {
			d.outlets[i].encoder = d.outlets[i].sink.NewEncoder()
		}
		d.direct = directEncoders(d.outlets)
		debug.FreeOSMemory() // before a sink makes its own copies
	}
}

// hugeRun is a size that a run reaches only if it has a single huge row.
const hugeRun = 8 << 20

// noteOutgrown counts the arrays that encoders have replaced by growing their buffers themselves.
func (d *decoder) noteOutgrown() {
	for i := range d.outlets {
		if o, capacity := &d.outlets[i], cap(d.part.out[i].Bytes); capacity != o.capacity {
			d.part.outgrown, o.capacity = d.part.outgrown+o.capacity, capacity
		}
	}
}

// grow gives one destination's buffer these capacities, once there is room for them.
func (d *decoder) grow(destination, bytes, records int) error {
	p := d.part
	out := &p.out[destination]
	if bytes > cap(out.Bytes) && len(out.Bytes) > 0 {
		p.outgrown += cap(out.Bytes)
	}
	more := bytes - cap(out.Bytes) + (records-cap(out.Records))*recordSize
	if err := d.claim(p.footprint() + int64(more)); err != nil {
		return err
	}
	out.Reserve(bytes - len(out.Bytes))
	if records > cap(out.Records) {
		out.Records = append(make([]change.Record, 0, records), out.Records...)
	}
	d.outlets[destination].capacity = bytes
	return nil
}

// claim waits until the current part may hold size bytes. It spends the run's credit first.
func (d *decoder) claim(size int64) error {
	p := d.part
	if size <= p.charged {
		return nil
	}
	covered := min(size-p.charged, p.run.credit)
	p.run.credit, p.charged = p.run.credit-covered, p.charged+covered
	if size > p.charged {
		if err := d.runs.room.take(d.end.work, size-p.charged, p, &d.blocked); err != nil {
			return errInterrupted
		}
		p.charged = size
	}
	return nil
}

// cut passes the current part on, and starts the next part at the step's event with that Seq.
func (d *decoder) cut(s *step, seq uint64) error {
	full, next := d.part, d.runs.newPart(d.part.run)
	full.endBefore(s, &d.event)
	next.firstSeq, next.continues = seq, !full.whole
	next.settle(s.tx)
	d.closePart()
	full.next, d.part = next, next
	full.decoded <- struct{}{}
	return d.reserve()
}

// closePart charges exactly what the current part holds. The next part is expected to be the same size.
func (d *decoder) closePart() {
	p := d.part
	d.noteOutgrown()
	d.seal()
	for i := range d.outlets {
		d.wanted[i] = extentOf(&p.out[i])
		d.outlets[i].made = d.outlets[i].made.plus(d.wanted[i])
	}
	size := p.footprint()
	d.runs.room.charge(size - p.charged)
	p.charged = size
}

// closeRun completes the run's last part, and updates the size estimates for later runs.
func (d *decoder) closeRun(r *run) {
	p := d.part
	p.checkpoint, p.progress, p.whole, p.ack, p.stored = r.checkpoint, r.progress, r.whole, r.ack, r.stored
	d.closePart()
	if r.cost > 0 {
		var yield, packed float64
		for i := range d.outlets {
			o := &d.outlets[i]
			o.yield = o.made.times(1 / float64(r.cost))
			yield, packed = yield+o.yield.size(), packed+o.yield.packed
		}
		d.runs.yield.Store(yield)
		d.runs.packing.Store(packed > 0)
		if r.isChunk() {
			r.steps[0].binding.chunkYield.Store(max(yield, 1))
		}
	}
	size := len(r.raw)
	d.runs.decoded(r, p.err != nil)
	d.forgetRows(size)
	d.part = nil
}
