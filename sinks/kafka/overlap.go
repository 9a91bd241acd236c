package kafka

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/statetopic"
)

// overlap follows how the batches to come relate to what Kafka holds. Mostly they
// continue it exactly. Kafka is ahead when a commit that failed went through after
// all, when a fallback is drained again after a crash, and when the stream resumed
// from a local copy that trailed.
//
// Positions are compared only then. Otherwise a batch is written as it is, even
// one that moves the position back, which is how an operator rewinds a stream.
type overlap struct {
	// bound is set once batches are bound to continue from, which may be nil.
	bound     bool
	from      *change.Checkpoint
	inDoubt   *change.Checkpoint // of the last commit that was begun
	ahead     *change.Checkpoint // Kafka's, until the batches have caught up with it
	connected bool               // there has been a session
}

// same looks at more than Seq, in which the checkpoints of two machines can meet.
func same(a, b *change.Checkpoint) bool {
	return a == b || a != nil && b != nil && a.Seq == b.Seq && a.Reached(b) && b.Reached(a)
}

// reconcile takes in the checkpoint that a new session found.
func (w *writer) reconcile(held *change.Checkpoint) error {
	// With no fence, a write of an earlier client can land late and leave an older
	// checkpoint on top. The records are all there, and the next commit mends it.
	stray := w.connected && w.txn.TransactionalID == "" && held != nil
	known := w.local.checkpoint()
	switch {
	case known != nil && (held == nil || held.Seq < known.Seq) && !stray:
		return w.stateLost(held)
	case !w.bound:
		w.from, w.bound = held, true
	case same(held, w.from):
		w.advance(w.from, held)
	case held != nil && (w.from == nil || same(held, w.inDoubt) || held.Reached(w.from)):
		w.ahead = held
	case !stray:
		return sinks.Fatal(fmt.Errorf("state topic %s is at %s, but the stream went on from %s without Kafka, so what lies between would be lost. %s",
			w.state.Name, describe(held), describe(w.from), w.wayOut()))
	}
	w.connected = true
	return nil
}

// checkNotOvertaken fails if the fallback holds part of a snapshot and another
// process has gone on without it. Nothing tells which of those rows Kafka has, and
// sent now they would undo newer changes.
func (w *writer) checkNotOvertaken(log *statetopic.Log, other statetopic.Claim) error {
	if w.inDoubt == nil || bytes.Equal(snapshotOf(w.from), snapshotOf(w.inDoubt)) {
		return nil
	}
	state, err := log.Decode()
	if err != nil || same(state.Checkpoint(), w.from) {
		return err
	}
	return sinks.Fatal(fmt.Errorf("the fallback holds part of a snapshot, and a process on host %q has since taken the stream to %s without it. %s",
		other.Host, describe(state.Checkpoint()), w.wayOut()))
}

// checkSeqRises fails if another process has used the numbers of records that Kafka
// lacks. They cannot be given new ones, and a consumer that takes seq for a row's
// version would keep the older row.
func (w *writer) checkSeqRises(batch *change.Batch) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ahead == nil || w.session == nil || cmp.Or(batch.Checkpoint.FirstSeq, batch.Checkpoint.Seq-1) >= w.ahead.Seq {
		return nil
	}
	if rest, _ := w.trim(batch); rest == nil || len(rest.Records) == 0 {
		return nil
	}
	return sinks.Fatal(fmt.Errorf("another process has taken the stream to %s without this one's fallback, so seq would step back if the rest were sent. %s",
		describe(w.ahead), w.wayOut()))
}

func snapshotOf(c *change.Checkpoint) []byte {
	if c == nil {
		return nil
	}
	return c.Snapshot
}

// trim returns what Kafka lacks of a batch, or nil if it has even the checkpoint.
// If records are left out, indexes says where the others stood.
func (w *writer) trim(batch *change.Batch) (rest *change.Batch, indexes []int) {
	held, next := w.ahead, batch.Checkpoint
	switch {
	case same(next, w.session.State().Checkpoint()):
		return nil, nil
	case held == nil:
		return batch, nil
	case next.Seq > held.Seq && w.from != nil && !next.Reached(w.from): // a rewind
		return batch, nil
	case next.Seq <= held.Seq && held.Reached(next):
		return nil, nil
	}
	rest = &change.Batch{Checkpoint: next}
	for i := range batch.Records {
		if !held.Holds(&batch.Records[i]) {
			rest.Records, indexes = append(rest.Records, batch.Records[i]), append(indexes, i)
		}
	}
	switch {
	case len(rest.Records) == 0 && (next.Seq <= held.Seq || !next.Reached(held)):
		return nil, nil
	case !next.Reached(held): // another server, with another order of commits
		rest.Checkpoint = next.Including(held)
	}
	return rest, indexes
}

// advance notes that the batches have come to sent, with Kafka at held.
func (o *overlap) advance(sent, held *change.Checkpoint) {
	if o.from, o.ahead = sent, held; same(sent, held) {
		o.ahead = nil
	}
}

func (w *writer) stateLost(held *change.Checkpoint) error {
	return sinks.Fatal(fmt.Errorf("state topic %s is at %s, but it had reached %s: Kafka has lost data, or this is another cluster. %s",
		w.state.Name, describe(held), describe(w.local.checkpoint()), w.wayOut()))
}

func (s *sink) wayOut() string {
	return fmt.Sprintf("Nothing has been discarded. To read the binlog again from Kafka's checkpoint (with none, from source.start), "+
		"move %s and any fallback in %s away; millrace dump replay can send what that holds", s.localPath(), s.fallbackDir())
}

func describe(c *change.Checkpoint) string {
	if c == nil {
		return "no checkpoint"
	}
	return c.Position.String()
}
