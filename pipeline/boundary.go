package pipeline

import (
	"encoding/json"
	"slices"
	"unsafe"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// boundaries remember where the stream stood before each transaction of a run, so
// that the run can end before one that turns out not to decode or encode.
//
// All of a checkpoint is immutable and can be shared, except its GTID set. Cloning
// that would allocate for each transaction, so a run clones it once and lists the
// GTIDs that follow.
type boundaries struct {
	// before is parallel to run.txs. It is empty for a chunk, and for any piece of
	// a large transaction but the first.
	before []boundary
	// passed has the GTIDs since the first boundary, captured or not.
	passed []change.GTID
	// listing says that passed accounts for the whole set since the last clone.
	listing bool
	// history estimates the bytes of schema history that only these boundaries keep alive.
	history int
}

type boundary struct {
	// checkpoint has its GTIDs only if cloned is set.
	checkpoint change.Checkpoint
	cloned     bool
	passed     int // the length of boundaries.passed
	progress   []json.RawMessage
}

// add notes the state before a transaction.
func (b *boundaries) add(at *change.Checkpoint, progress []json.RawMessage) {
	const definitionsSize = 3 << 10 // of a set that shares all but one shard; that adds under a byte a name
	if n := len(b.before); n > 0 && b.before[n-1].checkpoint.Definitions != at.Definitions {
		b.history += definitionsSize + at.Definitions.Len()
	}
	next := boundary{checkpoint: *at, cloned: !b.listing, passed: len(b.passed), progress: progress}
	next.checkpoint.GTIDs = change.GTIDSet{}
	if next.cloned {
		next.checkpoint.GTIDs = at.GTIDs.Clone()
	}
	b.before, b.listing = append(b.before, next), true
}

// pass notes that the stream's set has gained one GTID.
func (b *boundaries) pass(gtid change.GTID) {
	if b.listing {
		b.passed = append(b.passed, gtid)
	}
}

// replaceGTIDs notes that the stream's set has changed in any other way.
func (b *boundaries) replaceGTIDs() { b.listing = false }

// at returns the checkpoint and the snapshot progress before a transaction.
func (b *boundaries) at(tx int) (*change.Checkpoint, []json.RawMessage) {
	base := tx
	for !b.before[base].cloned {
		base--
	}
	checkpoint := b.before[tx].checkpoint
	checkpoint.GTIDs = b.before[base].checkpoint.GTIDs.Clone()
	for _, gtid := range b.passed[b.before[base].passed:b.before[tx].passed] {
		checkpoint.GTIDs.Add(gtid)
	}
	return &checkpoint, b.before[tx].progress
}

// seq returns the Seq at which a transaction begins.
func (b *boundaries) seq(tx int) uint64 { return b.before[tx].checkpoint.Seq }

// overhead is the memory that grows with no captured row, and that a run's cost therefore misses.
func (b *boundaries) overhead() int {
	return len(b.passed)*int(unsafe.Sizeof(change.GTID{})) + b.history
}

func (b *boundaries) footprint() int {
	return cap(b.before)*int(unsafe.Sizeof(boundary{})) + cap(b.passed)*int(unsafe.Sizeof(change.GTID{})) + b.history
}

// emptied returns no boundaries in b's memory.
func (b *boundaries) emptied() boundaries {
	clear(b.before)
	return boundaries{before: b.before[:0], passed: b.passed[:0]}
}

// dropFrom removes the steps of a transaction and of those after it.
func (r *run) dropFrom(tx int) {
	r.steps = slices.DeleteFunc(r.steps, func(s step) bool { return s.tx >= tx })
}
