package delivery

import (
	"bytes"
	"cmp"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// MayMerge reports whether the fallback's batches after base may be passed to Plan as
// one batch. If Kafka's checkpoint is not base, they must be passed one by one, so that
// one of them can line up with it.
func (c *Core) MayMerge(base *change.Checkpoint) bool { return same(base, c.local.Checkpoint) }

// Plan decides what to commit of the next batch. The process must be connected.
//
// Usually a batch starts exactly at Kafka's checkpoint, and is committed unchanged.
// This is true even if the batch moves the position back, which is how an operator
// rewinds.
func (c *Core) Plan(batch *change.Batch) (Step, error) {
	held, next := c.local.Checkpoint, batch.Checkpoint
	step := Step{Action: Commit, Batch: batch}
	switch {
	case covers(held, next):
		step = Step{Action: Skip}
	case !same(held, c.from):
		var reason error
		if step, reason = trim(batch, c.from, held); reason != nil {
			return Step{}, c.stop(reason, held, c.from)
		}
	}
	if step.Action == Skip {
		// There may be no later batch to reveal that skipped rows are missing from Kafka.
		if next.Seq == seqOf(c.tail) && !sameProgress(next, held) {
			return Step{}, c.stop(ErrStaleSnapshot, held, c.from)
		}
		c.from = next
		return step, nil
	}
	c.doubt = commit{sent: next, stored: step.Batch.Checkpoint}
	step.Save = c.prepareLocal(next)
	return step, nil
}

// Committed reports that Kafka has committed what Plan last returned.
func (c *Core) Committed() {
	c.from = c.doubt.sent
	c.confirm(c.doubt.stored)
}

func (c *Core) confirm(held *change.Checkpoint) {
	c.local.Checkpoint, c.local.Copying, c.doubt = held, false, commit{}
	c.succeeded()
}

// trim removes the records that Kafka already has from a batch. The batch starts at
// from, and Kafka's checkpoint is held. The two differ after a start from a stale local
// checkpoint, or if another process has run the stream in the meantime.
//
// A change is identified by its binlog position. A snapshot or repair row has no
// position, so it is identified by the snapshot's progress. Such a row may be committed
// only on top of the progress that it follows, and only if Kafka has no newer change.
func trim(batch *change.Batch, from, held *change.Checkpoint) (Step, error) {
	batch.Unpack()
	next := batch.Checkpoint
	step := Step{Action: Commit, Batch: &change.Batch{Checkpoint: next}}
	copies := false
	for i, r := range batch.WithoutHeartbeats() {
		if isCopy(r) {
			copies = true
		} else if held.Holds(r) {
			if copies { // Kafka has a change that came after those rows were read
				return Step{}, ErrStaleSnapshot
			}
			continue
		}
		step.Batch.Records, step.Indexes = append(step.Batch.Records, *r), append(step.Indexes, i)
	}
	empty, behind := len(step.Batch.Records) == 0, !next.Reached(held)
	switch {
	case empty && next.Seq <= held.Seq, empty && behind && sameProgress(next, held):
		return Step{Action: Skip}, nil
	case !sameProgress(from, held), copies && behind:
		return Step{}, ErrStaleSnapshot
	case !empty && cmp.Or(next.FirstSeq, next.Seq-1) < held.Seq:
		// Records cannot be renumbered, and a consumer that uses seq as the row version would
		// keep the older row.
		return Step{}, ErrSeqUsed
	case behind:
		step.Batch.Checkpoint = next.Including(held)
	}
	return step, nil
}

// isCopy reports whether r was read from a table, not from the binlog. Like snapshot
// rows, a repair's deletes are in a zero-length transaction.
func isCopy(r *change.Record) bool { return r.Op == change.Read || r.Tx.End == r.Tx.Position.Offset }

// same compares more than Seq, because checkpoints from two machines can have equal Seqs.
func same(a, b *change.Checkpoint) bool {
	return covers(a, b) && covers(b, a) && sameProgress(a, b)
}

// covers reports whether a has every change and every Seq that b has.
func covers(a, b *change.Checkpoint) bool { return seqOf(a) >= seqOf(b) && reached(a, b) }

func reached(a, b *change.Checkpoint) bool { return b == nil || a != nil && a.Reached(b) }

func seqOf(c *change.Checkpoint) uint64 {
	if c == nil {
		return 0
	}
	return c.Seq
}

func sameProgress(a, b *change.Checkpoint) bool { return bytes.Equal(progressOf(a), progressOf(b)) }

func progressOf(c *change.Checkpoint) []byte {
	if c == nil {
		return nil
	}
	return c.Snapshot
}
