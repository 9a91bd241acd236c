package pipeline

import (
	"encoding/json"
	"slices"
	"unsafe"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// part holds records encoded from a run, and is the store's unit of work.
//
// Most runs produce one part. But encoded size is unbounded: a few bytes of binlog may
// become a message with kilobytes of schema. So a decoder passes a part on once it is
// full, and the store can send it while the rest of the run is being decoded.
//
// Invariant: a part that begins inside a transaction holds no records of any other transaction.
type part struct {
	run *run
	out []change.Buffer // one for each destination
	// outgrown counts the old backing arrays of out that its records still keep alive.
	outgrown int
	// packsFilled and packsHeld are the sizes of out's packs.
	packsFilled, packsHeld int
	charged                int64

	firstSeq uint64
	// continues is true if the part begins inside a transaction or a chunk.
	continues bool
	// tx is the index in run.txs of the part's last transaction. settled is each
	// destination's number of records before that transaction, and settledSize is their
	// total size.
	tx          int
	settled     []int
	settledSize int

	// decoded is signalled once the fields below are set.
	decoded chan struct{}
	// next is nil for a run's last part.
	next *part
	// checkpoint covers this part and all earlier ones. It is nil inside a chunk, where the
	// snapshot's progress is not known.
	checkpoint *change.Checkpoint
	progress   []json.RawMessage
	// whole is true if the part ends on a transaction boundary.
	whole bool
	// ack and stored are copied from the run into its last part.
	ack    change.Position
	stored chan struct{}
	// err ends the stream at transaction tx.
	err error
}

// recordSize is twice the size of a Record, to include the copy in the batch.
const recordSize = 2 * int(unsafe.Sizeof(change.Record{}))

// filled is the memory that the part's records use.
func (p *part) filled() (size int) {
	for i := range p.out {
		size += len(p.out[i].Bytes) + len(p.out[i].Records)*recordSize
	}
	return size + p.packsFilled
}

// footprint is the memory that the part holds.
func (p *part) footprint() int64 {
	size := p.outgrown + p.packsHeld
	for i := range p.out {
		size += cap(p.out[i].Bytes) + cap(p.out[i].Records)*recordSize
	}
	return int64(size)
}

// weight is the memory that sending the part frees.
func (p *part) weight() int64 {
	if p.next == nil {
		return p.charged + p.run.charged
	}
	return p.charged
}

// needed is the weight minus the spare capacity of reused buffers. That memory would be
// held anyway, so it is no reason to split a transaction.
func (p *part) needed() int64 {
	size := p.filled()
	if p.next == nil {
		size += p.run.filled()
	}
	return min(p.weight(), int64(size+size/2))
}

// settle records that all records so far precede transaction tx.
func (p *part) settle(tx int) {
	p.tx, p.settledSize = tx, p.filled()
	for i := range p.out {
		p.settled[i] = p.out[i].Len()
	}
}

// endBeforeLast makes a decoded part end right before its last transaction, and
// reports whether it could: the part must hold that transaction's beginning.
func (p *part) endBeforeLast() bool {
	if p.continues || p.tx >= len(p.run.boundaries.before) {
		return false
	}
	p.checkpoint, p.progress = p.run.boundaries.at(p.tx)
	p.checkpoint.Seq++ // as handOn does
	for i := range p.out {
		p.out[i].Truncate(p.settled[i])
	}
	if p.ack.File != "" && p.ack.Compare(p.checkpoint.Position) > 0 {
		p.ack = p.checkpoint.Position
	}
	p.whole, p.stored = true, nil
	return true
}

// endBefore makes the part end right before an event of one of its run's steps: the
// Begin of a transaction, or any row except a transaction's first.
func (p *part) endBefore(s *step, e *change.Event) {
	switch s.kind {
	case beginStep:
		p.checkpoint, p.progress = p.run.boundaries.at(s.tx)
		p.whole = true
	case rowsStep:
		p.checkpoint, p.progress = p.run.checkpointInside(s, e)
	}
}

// checkpointInside returns the checkpoint and the snapshot progress before a row.
func (r *run) checkpointInside(s *step, e *change.Event) (*change.Checkpoint, []json.RawMessage) {
	var checkpoint *change.Checkpoint
	var tables []change.TableRows
	progress := r.piece.progress
	if before := r.piece.checkpoint; before != nil {
		checkpoint, tables = new(*before), slices.Clone(before.Partial.Tables)
	} else {
		checkpoint, progress = r.boundaries.at(s.tx)
	}
	count := func(table change.TableName, rows uint64) {
		if i := slices.IndexFunc(tables, func(t change.TableRows) bool { return t.TableName == table }); i >= 0 {
			tables[i].Rows = rows
		} else {
			tables = append(tables, change.TableRows{TableName: table, Rows: rows})
		}
	}
	for i := 0; &r.steps[i] != s; i++ {
		if earlier := &r.steps[i]; earlier.tx == s.tx && earlier.kind == rowsStep {
			count(earlier.binding.table.TableName, earlier.row+(r.steps[i+1].seq-earlier.seq)/seqsPerEvent)
		}
	}
	count(s.binding.table.TableName, e.Row)
	checkpoint.Seq, checkpoint.Partial = e.Seq, &change.Partial{Position: e.Tx.Position, GTID: e.Tx.GTID, Tables: tables}
	return checkpoint, progress
}
