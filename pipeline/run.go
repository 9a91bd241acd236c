package pipeline

import (
	"encoding/json"
	"unsafe"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// run is the unit of work after the parser: some whole transactions, or one
// piece of a large one. The parser fills it, one decoder encodes it into
// parts, and the store sends those and recycles it.
type run struct {
	steps []step
	txs   []change.Transaction
	raw   []byte
	// borrowed is true if raw belongs to the Copier. It is valid until the run is decoded.
	borrowed bool
	// cost estimates the encoded size of raw, which also depends on the number of rows and columns.
	cost   int
	hasDDL bool

	boundaries boundaries

	// checkpoint covers this run and all earlier ones.
	checkpoint *change.Checkpoint
	// whole is true if the run ends on a transaction boundary.
	whole bool
	// ack is the position for which a semi-sync source awaits an acknowledgement, if any.
	ack change.Position
	// held has the checkpoint of each destination that was ahead of the stream when the run
	// began. It is nil once no destination is ahead.
	held []*change.Checkpoint
	// progress has each destination's Checkpoint.Snapshot.
	progress []json.RawMessage
	// numberings, if any destination asks for one, is parallel to the destinations.
	numberings []*change.Numbering
	// stored, if set, is closed once the run is durable.
	stored chan struct{}

	// piece is the end of the previous run, if that run ended inside this run's transaction.
	piece pieceEnd
	// err is the parser's error. It ends the stream at txs[failed], which has no steps.
	err    error
	failed int

	first *part
	// charged is the budget charged for the run itself. credit is charged in advance for its parts.
	charged, credit int64
}

type pieceEnd struct {
	checkpoint *change.Checkpoint
	progress   []json.RawMessage
	numberings []*change.Numbering
}

// step is a Begin, a Commit, a DDL statement, the rows of one binlog event, a snapshot
// chunk, or a heartbeat.
type step struct {
	kind stepKind
	// hasRows is true for a Begin whose transaction has captured rows.
	hasRows bool

	tx   int // in run.txs
	seq  uint64
	skip DestinationSet
	// rescue has the destinations in skip that get a deleted row as an insert. See withhold.
	rescue DestinationSet

	statement *change.Statement

	binding    *binding
	start, end int    // in run.raw
	row        uint64 // the first row's Event.Row
	lastRow    int    // the index of the transaction's last row, or -1
	origin     change.Origin
	query      span
	// sifted is tally.sifted. If it is false, a sieve would leave the rows unchanged.
	sifted bool

	edits *chunkEdits
}

type stepKind uint8

const (
	beginStep stepKind = iota
	rowsStep
	statementStep
	commitStep
	chunkStep
	heartbeatStep
)

// firstSeq is the Seq at which the run begins.
func (r *run) firstSeq() uint64 {
	if len(r.steps) > 0 {
		return r.steps[0].seq
	}
	return r.checkpoint.Seq - 1
}

func (r *run) isChunk() bool { return len(r.steps) > 0 && r.steps[0].kind == chunkStep }

// full reports whether the run has reached a size.
func (r *run) full(size int) bool { return r.cost+r.boundaries.overhead() >= size }

// filled is the memory that the run's rows and steps use.
func (r *run) filled() int { return len(r.raw) + len(r.steps)*int(unsafe.Sizeof(step{})) }

// footprint is the memory that the run holds, without its parts.
func (r *run) footprint() int64 {
	size := cap(r.raw) + cap(r.steps)*int(unsafe.Sizeof(step{})) + cap(r.txs)*int(unsafe.Sizeof(change.Transaction{}))
	return int64(size + r.boundaries.footprint())
}
