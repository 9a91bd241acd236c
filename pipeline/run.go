package pipeline

import (
	"context"
	"encoding/json"
	"sync"
	"unsafe"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// run is the unit of work after the parser: some whole transactions, or one
// piece of a large one. The parser fills it, one decoder encodes it, and the
// store sends and recycles it.
type run struct {
	steps []step
	txs   []change.Transaction
	raw   []byte
	// cost estimates what raw will grow to, which depends on rows and columns too.
	cost   int
	hasDDL bool

	// checkpoint passes this run and all before it.
	checkpoint *change.Checkpoint
	// whole says that the run ends on a transaction boundary.
	whole bool
	// ack is where a semi-sync source waits, if it does.
	ack change.Position
	// held has, for each destination that was ahead of the stream when the run
	// began, what it holds. Once none is ahead it is nil.
	held []*change.Checkpoint
	// progress has each destination's Checkpoint.Snapshot.
	progress []json.RawMessage
	// stored, if set, is closed once the run is durable.
	stored chan struct{}

	out     []change.Buffer // one for each destination
	err     error
	decoded chan struct{}
	charged int64
}

// step is a Begin, a Commit, a DDL statement, the rows of one binlog event, or a
// chunk of a table's copy.
type step struct {
	kind stepKind
	tx   int // in run.txs
	seq  uint64
	skip DestinationSet

	statement *change.Statement

	binding    *binding
	start, end int    // in run.raw
	row        uint64 // the first row's Event.Row
	lastRow    int    // the index of the transaction's last row, or -1
	origin     change.Origin

	changed map[string]bool // the keys to drop from a chunk
}

type stepKind uint8

const (
	beginStep stepKind = iota
	rowsStep
	statementStep
	commitStep
	chunkStep
)

// footprint is the memory that the run holds.
func (r *run) footprint() int64 {
	size := cap(r.raw) + cap(r.steps)*int(unsafe.Sizeof(step{})) + cap(r.txs)*int(unsafe.Sizeof(change.Transaction{}))
	for i := range r.out {
		// Twice, for the copy in the batch.
		size += cap(r.out[i].Bytes) + 2*cap(r.out[i].Records)*int(unsafe.Sizeof(change.Record{}))
	}
	return int64(size)
}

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
		return r
	}
	return &run{out: make([]change.Buffer, c.sinks), decoded: make(chan struct{}, 1)}
}

// put waits for room and hands r on. It fails only when ctx has ended.
func (c *conveyor) put(ctx context.Context, r *run) error {
	if err := c.room.wait(ctx); err != nil {
		return err
	}
	c.recharge(r)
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
	if size <= c.largest {
		for i := range r.out {
			r.out[i].Reset()
		}
		clear(r.steps)
		*r = run{steps: r.steps[:0], txs: r.txs[:0], progress: r.progress[:0], raw: r.raw[:0], out: r.out, decoded: r.decoded}
		c.spare.put(r)
	}
	c.room.refund(size)
}

func (c *conveyor) close() {
	close(c.undecoded)
	close(c.ordered)
}
