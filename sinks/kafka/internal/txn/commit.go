package txn

import (
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/layout"
)

// ErrUnconfirmed means that Kafka accepted a batch's records, but the coordinator became
// unavailable before it confirmed the commit. The next Session determines the outcome, and
// needs no backoff.
var ErrUnconfirmed = errors.New("the coordinator has not confirmed the commit")

// Prepare finds or creates the topics of the records, and returns a *sinks.RefusedError
// for those that Kafka is sure to refuse. After that error the Session is still usable.
// It unpacks a batch whose packs cannot be sent as they are.
func (c *Session) Prepare(batch *change.Batch) error {
	if err := c.prepareCut(batch.Checkpoint); err != nil {
		return err
	}
	c.samples = c.samples[:0]
	if len(batch.Packs) > 0 {
		if usable, err := c.preparePacks(batch); usable {
			return err
		}
		batch.Unpack()
		c.samples = c.samples[:0]
	}
	return c.catalog.prepare(batch.Records)
}

// Commit writes prepared records and then the checkpoint with the offsets that they
// reached. Records for the topic suspect are sent one by one, so that if a broker
// refuses one, the error is a *sinks.RefusedError that names it.
func (c *Session) Commit(batch *change.Batch, suspect string) (err error) {
	began := time.Now()
	c.options.Pace.sent = 0
	defer func() {
		c.options.Pace.ended(c.options.Pace.sent, time.Since(began), err)
		c.noteOutcome(err)
	}()
	if err := c.begin(batch.Records); err != nil {
		return err
	}
	if slices.ContainsFunc(batch.Records, func(r change.Record) bool { return len(r.Value) >= broker.HugeRecord }) {
		debug.FreeOSMemory() // a snapshot's copy of the row is garbage by now; free it before the request is allocated
	}
	if err := c.produce(batch, suspect); err != nil {
		return err
	}
	if err := c.addCut(batch.Checkpoint); err != nil {
		return err
	}
	if err := c.writeState(batch.Checkpoint); err != nil {
		return err
	}
	if c.options.transactional() {
		if err := c.end(); err != nil {
			return err
		}
		c.stateEnd++ // the marker
	}
	c.noteCut(batch.Checkpoint, began)
	busy := began.Sub(c.committed) < brokerBackoff
	c.committed, c.marked = time.Now(), false
	// A busy stream's next commit would begin with this wait. Waiting here instead lets
	// changes that arrive in the meantime join that commit, not the one after it.
	if busy && c.options.transactional() && !c.options.Urgent && c.mustAwaitMarkers(0) {
		c.awaitMarkers()
	}
	return nil
}

func (c *Session) begin(records []change.Record) error {
	if !c.options.transactional() {
		if time.Since(c.committed) > unfencedPause {
			return c.checkOwner()
		}
		return nil
	}
	for _, records := range [...][]change.Record{c.samples, records, c.cut} {
		if err := c.settleBeforeWriting(records); err != nil {
			return err
		}
	}
	if c.mustAwaitMarkers(len(records)) {
		c.awaitMarkers()
	}
	if err := c.producer.begin(); err != nil {
		return fmt.Errorf("beginning a transaction: %w", err)
	}
	return nil
}

func (c *Session) end() error {
	switch err := c.producer.commit(); {
	case err == nil:
		return nil
	case c.link.Context().Err() == nil && broker.MayPass(err):
		return fmt.Errorf("%w: %w", ErrUnconfirmed, err)
	default:
		return fmt.Errorf("committing: %w", err)
	}
}

// checkOwner fails if there is a later claim than ours.
func (c *Session) checkOwner() error {
	last, err := c.log.LastClaim()
	if err == nil && last.ID != c.ours.ID {
		return &ReplacedError{last}
	}
	return err
}

func (c *Session) writeState(checkpoint *change.Checkpoint) error {
	// Without fencing, only this check keeps a replaced process from mixing its definitions
	// with its successor's.
	if !c.options.transactional() && checkpoint.Definitions != c.state.Definitions() {
		if err := c.checkOwner(); err != nil {
			return err
		}
	}
	entries, err := c.state.Advance(checkpoint)
	if err != nil {
		return sinks.Fatal(err)
	}
	for _, e := range entries {
		record := change.Record{Key: []byte(e.Key), Value: e.Value}
		if size := layout.RecordSize(&record) + layout.Framing; size > c.stateTopic.limit {
			return broker.Hold(fmt.Errorf("record %.300q is too large for state topic %s: raise its %s to at least %d", e.Key, c.stateTopic.name, broker.MaxMessageBytes, size))
		}
		if err := c.producer.add(c.stateTopic, 0, &record); err != nil {
			return err
		}
	}
	if err := c.producer.flush(); err != nil {
		return err
	}
	if c.interleaved {
		c.interleaved = false
		if err := c.checkOwner(); err != nil {
			return err
		}
	}
	c.log.SkipTo(c.stateEnd)
	return nil
}

// track records the offsets that Kafka assigned to the records of one partition.
func (c *Session) track(a acknowledgement) error {
	if a.topic == c.stateTopic {
		c.interleaved = c.interleaved || a.last+1 != c.stateEnd+int64(a.records)
		c.stateEnd = a.last + 1
		return nil
	}
	switch cuts := c.options.Cuts; {
	case cuts == nil:
	case a.topic.name == cuts.Topic && len(c.cut) > 0:
		return nil
	case a.last < 0:
		return fmt.Errorf("the broker returned no offset for a record in topic %s, and cuts need it", a.topic.name)
	}
	p := broker.Partition{Topic: a.topic.name, Number: a.partition}
	if reached := c.state.Offset(p); 0 <= a.first && a.first < reached && !c.acceptsLoss(p.Topic) {
		return lost(p.Topic, fmt.Sprintf("partition %d ended at offset %d, before the checkpoint's %d", p.Number, a.first, reached))
	}
	if a.last >= 0 { // a broker may not know the offset of a duplicate record
		c.state.Reach(p, a.last+1)
	}
	c.state.WroteAs(a.producer)
	return c.noteShape(a.topic.shape)
}
