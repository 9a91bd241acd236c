package pipeline

import (
	"context"
	"math"
	"sync"
	"sync/atomic"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// conveyor carries runs from the parser through the decoders to the store. Each run
// goes into both channels. The store takes the runs in order and waits for each part to
// be decoded, which restores the order without sorting.
type conveyor struct {
	undecoded chan *run
	ordered   chan *run
	decoding  sync.WaitGroup
	// hungry has a blocked sender while the store is idle.
	hungry chan struct{}

	room *budget
	// yield is the recent encoded size per unit of cost.
	yield          ratio
	unit, partSize int
	// packing is true if records of the last run were packed.
	packing atomic.Bool
	// piece is the end of the last run that was put, if that run ended inside a transaction.
	piece pieceEnd

	spareRuns  spares[run]
	spareParts spares[part]
	// spareInputs have only steps and raw, taken from runs that are decoded and not yet sent.
	spareInputs spares[run]
	sinks       int
	largest     int64 // the largest run or part worth keeping for reuse
	// idle is the memory that the spares hold. Bounding their number would not be enough: a
	// stalled sink leaves many small ones behind, and reuse makes each of them large.
	idle atomic.Int64
	// latest holds the lengths of the longest of the last few runs, used to size a new run.
	latest struct{ steps, txs, raw int }
}

func newConveyor(limits limits, workers, sinks int, stats *Stats) *conveyor {
	const slots = 1024
	room := newBudget(limits.runs, &stats.Parse.Blocked)
	room.own, room.pool, room.window = limits.own, limits.pool, limits.runs/8
	return &conveyor{
		undecoded: make(chan *run, workers), ordered: make(chan *run, slots), hungry: make(chan struct{}),
		room: room, unit: limits.run, partSize: limits.part,
		sinks: sinks, largest: limits.batch / 2,
	}
}

// ratio is a number that one goroutine measures and others plan with.
type ratio struct{ bits atomic.Uint64 }

func (r *ratio) Load() float64   { return math.Float64frombits(r.bits.Load()) }
func (r *ratio) Store(f float64) { r.bits.Store(math.Float64bits(f)) }

func (c *conveyor) newRun() *run {
	r := c.spareRuns.get()
	if r != nil {
		c.idle.Add(-r.footprint())
	} else {
		r = new(run)
	}
	if cap(r.steps)+cap(r.raw) == 0 {
		if input := c.spareInputs.get(); input != nil {
			c.idle.Add(-input.footprint())
			r.steps, r.raw = input.steps, input.raw
		}
	}
	b := &r.boundaries
	r.steps, r.raw = fitted(r.steps, c.latest.steps), fitted(r.raw, c.latest.raw)
	r.txs, b.before, b.passed = fitted(r.txs, c.latest.txs), fitted(b.before, c.latest.txs), fitted(b.passed, c.latest.txs)
	return r
}

// fitted returns an empty slice with capacity for n. Growing by append would take many small
// steps, and leave four times as much garbage. The margin allows for a slightly longer run.
func fitted[E any](empty []E, n int) []E {
	if cap(empty) >= n {
		return empty
	}
	return make([]E, 0, n+n/8)
}

func (c *conveyor) newPart(r *run) *part {
	p := c.spareParts.get()
	if p == nil {
		p = &part{out: make([]change.Buffer, c.sinks), settled: make([]int, c.sinks), decoded: make(chan struct{}, 1)}
	}
	c.idle.Add(-p.footprint())
	p.run = r
	return p
}

// unparsed is a placeholder for the first part of the run that the parser has not put yet.
var unparsed = new(part)

// put waits for room and passes r on. It fails only when ctx has ended.
//
// The room includes an estimate for the run's parts. Otherwise undecoded runs would use
// the whole budget, and the decoders could work only one at a time.
func (c *conveyor) put(ctx context.Context, r *run) error {
	r.charged, r.credit = r.footprint(), min(int64(1.25*c.yield.Load()*float64(r.cost)), c.largest)
	if err := c.room.take(ctx, r.charged+r.credit, unparsed, c.room.blocked); err != nil {
		return err
	}
	r.first = c.newPart(r)
	r.first.firstSeq = r.firstSeq()
	r.piece, c.piece = c.piece, pieceEnd{}
	if r.piece.numberings != nil {
		r.numberings = r.piece.numberings
	}
	if !r.whole {
		c.piece = pieceEnd{r.checkpoint, r.progress, r.numberings}
	}
	if r.charged <= c.largest && !r.borrowed {
		l := &c.latest
		l.steps, l.txs, l.raw = max(len(r.steps), l.steps*7/8), max(len(r.txs), l.txs*7/8), max(len(r.raw), l.raw*7/8)
	}
	// A run with DDL is decoded alone, so that encoders see a table's definitions in order.
	// So is a table's first chunk, because its encoded size determines the size of the next
	// ones. A borrowed run must be decoded before its Merge returns.
	alone := r.hasDDL || r.borrowed || r.isChunk() && r.steps[0].binding.chunkYield.Load() == 0
	select {
	case c.ordered <- r:
	case <-ctx.Done():
		return ctx.Err()
	}
	if alone || r.piece.numberings != nil { // a piece continues the previous piece's numbering
		c.decoding.Wait()
	}
	c.decoding.Add(1)
	c.undecoded <- r
	if alone {
		c.decoding.Wait()
	}
	return nil
}

// take returns the next run in order.
func (c *conveyor) take() (r *run, open bool) {
	if len(c.ordered) == 0 {
		c.room.favour(unparsed)
		defer c.room.favour(nil)
	}
	r, open = <-c.ordered
	return r, open
}

// decoded refunds what a run no longer needs once its last part is made.
//
// For a whole run that has not failed, that is everything except its transactions and
// boundaries. The input of small transactions uses several times the memory of their
// records, so the parser gets it back now instead of after Send.
func (c *conveyor) decoded(r *run, failed bool) {
	if r.charged > c.largest || r.borrowed {
		r.raw = nil
	}
	var input *run
	if !failed && r.whole { // a piece may still have to end before its transaction
		clear(r.steps)
		input = &run{steps: r.steps[:0], raw: r.raw[:0]}
		r.steps, r.raw = nil, nil
	}
	unused := r.credit + r.charged - r.footprint()
	r.charged = r.footprint()
	c.room.refund(unused)
	if input != nil && input.footprint() > 0 {
		keep(c, &c.spareInputs, input, input.footprint())
	}
}

// recycle takes back a part that has been sent. With a run's last part, it takes back the run too.
func (c *conveyor) recycle(p *part) {
	size := p.weight()
	if r := p.run; p.next == nil {
		clear(r.steps)
		*r = run{steps: r.steps[:0], txs: r.txs[:0], boundaries: r.boundaries.emptied(), raw: r.raw[:0]}
		keep(c, &c.spareRuns, r, r.footprint())
	}
	for i := range p.out {
		p.out[i].Reset()
	}
	clear(p.settled)
	*p = part{out: p.out, settled: p.settled, decoded: p.decoded}
	p.weighPacks()
	keep(c, &c.spareParts, p, p.footprint())
	c.room.refund(size)
}

// keep adds thing to the spares, unless they would then far exceed the unused budget.
func keep[T any](c *conveyor, spare *spares[T], thing *T, size int64) {
	if size <= c.largest && c.idle.Load() <= min(c.room.own, c.room.unused()+c.largest) {
		spare.put(thing)
		c.idle.Add(size)
	}
}

func (c *conveyor) close() {
	close(c.undecoded)
	close(c.ordered)
}
