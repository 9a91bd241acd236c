package pipeline

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// conveyor carries runs from the parser to the store, past the decoders. Each
// run goes into both channels; the store takes them in order and waits for each
// to be decoded, which restores the order without sorting anything.
type conveyor struct {
	undecoded chan *run
	ordered   chan *run
	decoding  sync.WaitGroup
	// hungry has a sender while the store has nothing to do.
	hungry chan struct{}

	room    *budget
	spare   spares[run]
	sinks   int
	largest int64 // of runs worth keeping for reuse
	// idle is the footprint of the spares. Their number is no bound: a stalled sink
	// leaves many small ones behind, and reuse makes each of them large.
	idle atomic.Int64
	// latest has the lengths in the run that was put last, which a new one is made to fit.
	latest struct{ steps, txs, raw int }
}

func newConveyor(limits limits, workers, sinks int, stats *Stats) *conveyor {
	const slots = 1024
	return &conveyor{
		undecoded: make(chan *run, workers), ordered: make(chan *run, slots), hungry: make(chan struct{}),
		room: newBudget(limits.runs, &stats.Parse.Blocked), spare: make(spares[run], slots),
		sinks: sinks, largest: limits.batch / 2,
	}
}

func (c *conveyor) newRun() *run {
	if r := c.spare.get(); r != nil {
		c.idle.Add(-r.footprint())
		return r
	}
	return &run{
		steps: slices.Grow([]step(nil), c.latest.steps), txs: slices.Grow([]change.Transaction(nil), c.latest.txs),
		boundaries: boundaries{
			before: slices.Grow([]boundary(nil), c.latest.txs), passed: slices.Grow([]change.GTID(nil), c.latest.txs),
		},
		raw: slices.Grow([]byte(nil), c.latest.raw), out: make([]change.Buffer, c.sinks), decoded: make(chan struct{}, 1),
	}
}

// put waits for room and hands r on. It fails only when ctx has ended.
func (c *conveyor) put(ctx context.Context, r *run) error {
	if err := c.room.wait(ctx); err != nil {
		return err
	}
	c.recharge(r)
	if r.charged <= c.largest {
		c.latest.steps, c.latest.txs, c.latest.raw = len(r.steps), len(r.txs), len(r.raw)
	}
	select {
	case c.ordered <- r:
	case <-ctx.Done():
		return ctx.Err()
	}
	// A run with DDL is decoded alone, so that encoders meet a table's definitions in order.
	alone := r.hasDDL
	if alone {
		c.decoding.Wait()
	}
	c.decoding.Add(1)
	c.undecoded <- r
	if alone {
		c.decoding.Wait()
	}
	return nil
}

func (c *conveyor) recharge(r *run) {
	size := r.footprint()
	c.room.charge(size - r.charged)
	r.charged = size
}

func (c *conveyor) recycle(r *run) {
	size := r.charged
	if size <= c.largest && c.idle.Load() <= c.room.limit {
		for i := range r.out {
			r.out[i].Reset()
		}
		clear(r.steps)
		*r = run{
			steps: r.steps[:0], txs: r.txs[:0], boundaries: r.boundaries.emptied(), raw: r.raw[:0],
			out: r.out, decoded: r.decoded,
		}
		kept := r.footprint()
		if c.spare.put(r) {
			c.idle.Add(kept)
		}
	}
	c.room.refund(size)
}

func (c *conveyor) close() {
	close(c.undecoded)
	close(c.ordered)
}
