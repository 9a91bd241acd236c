package pipeline

import (
	"encoding/json"
	"slices"
	"time"
	"unsafe"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// boundaries remember the stream's state before each transaction of a run. This lets
// the run end before a transaction that fails to decode or encode, or that a sink
// refuses. They are kept until the run is sent, so they must be small.
//
// Every part of a checkpoint is immutable and can be shared, except its GTID set.
// Cloning the set would allocate for each transaction, so a run clones it once and
// lists the GTIDs that follow.
type boundaries struct {
	// before is parallel to run.txs. It is empty for a chunk, and for every piece of a
	// large transaction except the first.
	before []boundary
	// stretches has an entry wherever state has changed that a boundary does not hold.
	stretches []stretch
	// passed has the GTIDs since the first boundary, captured or not.
	passed []change.GTID
	// listing is true if passed has every GTID that was added since the last clone.
	listing bool
	// history estimates the bytes of schema history that only these boundaries keep alive.
	history int
}

// boundary holds what changes with every transaction.
type boundary struct {
	offset, seq uint64
	time        time.Time
	stretch     int32
	passed      int32 // the length of boundaries.passed
}

// stretch is the state shared by consecutive boundaries, as of the first of them.
type stretch struct {
	// checkpoint has its GTIDs only if cloned is set.
	checkpoint change.Checkpoint
	cloned     bool
	passed     int
	progress   []json.RawMessage
}

func (s *stretch) covers(at *change.Checkpoint, progress []json.RawMessage) bool {
	c := &s.checkpoint
	return c.Definitions == at.Definitions && c.Position.File == at.Position.File && c.FileCreated == at.FileCreated &&
		c.Server == at.Server && c.Partial == at.Partial &&
		sameSlice(c.Prepared, at.Prepared) && sameSlice(c.Snapshot, at.Snapshot) && sameSlice(s.progress, progress)
}

// sameSlice compares immutable slices by identity.
func sameSlice[S ~[]E, E any](a, b S) bool {
	return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0])
}

// add records the state before a transaction.
func (b *boundaries) add(at *change.Checkpoint, progress []json.RawMessage) {
	if !b.listing || !b.stretches[len(b.stretches)-1].covers(at, progress) {
		b.addStretch(at, progress)
	}
	b.before = append(b.before, boundary{
		offset: at.Position.Offset, seq: at.Seq, time: at.Time, stretch: int32(len(b.stretches) - 1), passed: int32(len(b.passed)),
	})
}

func (b *boundaries) addStretch(at *change.Checkpoint, progress []json.RawMessage) {
	const definitionsSize = 3 << 10 // the size of a set that shares all but three shards; those add about a byte per name
	if n := len(b.stretches); n > 0 && b.stretches[n-1].checkpoint.Definitions != at.Definitions {
		b.history += definitionsSize + at.Definitions.Len()
	}
	next := stretch{checkpoint: *at, cloned: !b.listing, passed: len(b.passed), progress: progress}
	next.checkpoint.GTIDs = change.GTIDSet{}
	if next.cloned {
		next.checkpoint.GTIDs = at.GTIDs.Clone()
	}
	b.stretches, b.listing = append(b.stretches, next), true
}

// pass records that one GTID was added to the stream's set.
func (b *boundaries) pass(gtid change.GTID) {
	if b.listing {
		b.passed = append(b.passed, gtid)
	}
}

// replaceGTIDs records that the stream's set has changed in any other way.
func (b *boundaries) replaceGTIDs() { b.listing = false }

// at returns the checkpoint and the snapshot progress before a transaction.
func (b *boundaries) at(tx int) (*change.Checkpoint, []json.RawMessage) {
	before := &b.before[tx]
	base := before.stretch
	for !b.stretches[base].cloned {
		base--
	}
	checkpoint := b.stretches[before.stretch].checkpoint
	checkpoint.Position.Offset, checkpoint.Seq, checkpoint.Time = before.offset, before.seq, before.time
	checkpoint.GTIDs = b.stretches[base].checkpoint.GTIDs.Clone()
	for _, gtid := range b.passed[b.stretches[base].passed:before.passed] {
		checkpoint.GTIDs.Add(gtid)
	}
	return &checkpoint, b.stretches[before.stretch].progress
}

// seq returns the Seq at which a transaction begins.
func (b *boundaries) seq(tx int) uint64 { return b.before[tx].seq }

// overhead is the memory that does not depend on captured rows, which a run's cost does not count.
func (b *boundaries) overhead() int {
	return len(b.passed)*int(unsafe.Sizeof(change.GTID{})) + b.history
}

func (b *boundaries) footprint() int {
	return cap(b.before)*int(unsafe.Sizeof(boundary{})) + cap(b.stretches)*int(unsafe.Sizeof(stretch{})) +
		cap(b.passed)*int(unsafe.Sizeof(change.GTID{})) + b.history
}

// emptied returns empty boundaries that reuse b's memory.
func (b *boundaries) emptied() boundaries {
	clear(b.stretches)
	return boundaries{before: b.before[:0], stretches: b.stretches[:0], passed: b.passed[:0]}
}

// dropFrom removes the steps of a transaction and of those after it.
func (r *run) dropFrom(tx int) {
	r.steps = slices.DeleteFunc(r.steps, func(s step) bool { return s.tx >= tx })
}
