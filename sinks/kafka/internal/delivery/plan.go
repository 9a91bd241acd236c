package delivery

import (
	"bytes"
	"cmp"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// MayMerge reports whether the fallback's batches from base on may go to Plan as
// one. If Kafka is elsewhere they must go singly, to meet its checkpoint.
func (c *Core) MayMerge(base *change.Checkpoint) bool { return same(base, c.local.Checkpoint) }

// Plan decides what to commit of the next batch. The process must be connected.
//
// Mostly a batch continues Kafka's checkpoint exactly, and is committed as it is.
// That holds even if it moves the position back, which is how an operator rewinds.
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
		// No later batch may come to show that skipped rows are not in Kafka.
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

// trim leaves out what Kafka has of a batch that continues from, while Kafka is at
// held. That happens after a start from a local checkpoint that trailed, and when
// another process has run the stream meanwhile.
//
// A change is identified by its place in the binlog. A snapshot or repair row has
// none, and is identified by the snapshot's progress instead: it may be committed
// only on top of the progress that it continues, and only while it is current.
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
		// Records cannot be given new numbers, and a consumer that takes seq for
		// a row's version would keep the older row.
		return Step{}, ErrSeqUsed
	case behind:
		step.Batch.Checkpoint = next.Including(held)
	}
	return step, nil
}

// isCopy reports whether r was read from a table, not from the binlog. A repair's
// deletions stand, like snapshot rows, in a transaction of no length.
func isCopy(r *change.Record) bool { return r.Op == change.Read || r.Tx.End == r.Tx.Position.Offset }

// same looks at more than Seq, in which the checkpoints of two machines can meet.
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
