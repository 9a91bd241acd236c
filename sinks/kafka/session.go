package kafka

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

// unfencedPause is how long a process that cannot be fenced may have been idle or
// frozen before it looks for a successor ahead of its next write.
const unfencedPause = time.Second

// session is one client's run of commits. It knows the state topic's content for
// as long as every commit succeeds, and is thrown away when one does not.
type session struct {
	*producer
	log   *stateLog
	state *state
	owner string // the ID of our claim
	// interleaved is set when another writer may have been at the state topic.
	interleaved bool
	stateEnd    int64 // where our next record in the state topic should land
	committed   time.Time
	// undescribed is set once the coordinator has declined to describe our transaction.
	undescribed bool
	// settled holds the partitions on which no earlier transaction hangs, and
	// allSettled the topics that have no others.
	settled    map[partition]bool
	allSettled map[string]bool
}

func (s *sink) newSession(owner string) (*session, error) {
	var options []kgo.Opt
	if s.transactional() {
		options = append(options, kgo.TransactionalID(s.transactionalID), kgo.TransactionTimeout(s.longestWait()),
			kgo.ConcurrentTransactionsBackoff(3*time.Millisecond))
	}
	p, err := s.newProducer(options...)
	if err != nil {
		return nil, err
	}
	c := &session{producer: p, owner: owner, settled: map[partition]bool{}, allSettled: map[string]bool{}}
	p.acknowledged = c.track
	p.wasWritten = func(topic string) bool {
		_, known := c.state.topics[topic]
		return known
	}
	return c, nil
}

// survey reads the state topic as far as it can without disturbing anyone, and
// returns the claim in force.
func (c *session) survey() (last claim, err error) {
	if c.log, err = c.openStateLog(c.CreateTopics); err != nil {
		return claim{}, err
	}
	if c.log == nil {
		return claim{}, c.noStateTopic()
	}
	c.register(c.stateTopic, c.shape(c.log.topic))
	if err := c.log.catchUp(0); err != nil {
		return claim{}, err
	}
	return c.log.lastClaim()
}

// stake writes a claim. That comes before fencing and outside any transaction, so
// that a predecessor which finds itself fenced also finds out why.
func (c *session) stake(ours claim) error {
	value, err := json.Marshal(ours)
	if err != nil {
		return err
	}
	client, err := c.newClient(kgo.DisableIdempotentWrite())
	if err != nil {
		return err
	}
	defer client.Close()
	if err := client.ProduceSync(c.ctx, &kgo.Record{Topic: c.stateTopic, Key: []byte(claimKey), Value: value}).FirstErr(); err != nil {
		return fmt.Errorf("claiming the stream in state topic %s: %w", c.stateTopic, err)
	}
	c.progress(0)
	return nil
}

// takeOver fences every earlier client, which settles any commit that was under
// way, and then reads the rest of the state.
func (c *session) takeOver() (err error) {
	if err := c.fence(); err != nil {
		return err
	}
	if err := c.settleState(); err != nil {
		return err
	}
	if err := c.log.catchUp(2 * c.longestWait()); err != nil {
		return err
	}
	c.stateEnd = c.log.next
	if err := c.checkOwner(); err != nil {
		return err
	}
	if c.state, err = c.log.decode(); err != nil {
		return err
	}
	c.log.values = map[string][]byte{claimKey: c.log.values[claimKey]}
	if err := c.checkNothingLost(); err != nil {
		return err
	}
	return c.settleTopics(slices.Collect(maps.Keys(c.state.topics)))
}

func (c *session) fence() error {
	if !c.transactional() {
		return nil
	}
	for tries := 0; ; tries++ {
		id, _, err := c.client.ProducerID(c.ctx)
		switch {
		case err == nil && id < 0:
			return sinks.Fatal(errors.New("these brokers have no transactions: set delivery: at-least-once"))
		case err == nil:
			c.progress(0)
			return nil
		case !kerr.IsRetriable(err):
			return fmt.Errorf("taking transactional id %s: %w", c.transactionalID, err)
		}
		err = fmt.Errorf("no transaction coordinator is ready (under three brokers, lower transaction.state.log.replication.factor): %w", err)
		if err := c.pause(tries, err); err != nil {
			return err
		}
	}
}

// checkOwner fails if there is a later claim than ours.
func (c *session) checkOwner() error {
	last, err := c.log.lastClaim()
	if err == nil && last.ID != c.owner {
		return c.replaced(last)
	}
	return err
}

// commit writes screened records and then the checkpoint with the offsets that
// they reached. If Kafka refuses a record that went alone, its index is returned.
func (c *session) commit(batch *change.Batch, suspect string) (int, error) {
	if c.transactional() {
		if err := c.settleBeforeWriting(batch.Records); err != nil {
			return -1, err
		}
		if len(batch.Records) < slowToPrepare {
			c.awaitMarkers()
		}
		if err := c.client.BeginTransaction(); err != nil {
			return -1, fmt.Errorf("beginning a transaction: %w", err)
		}
	} else if time.Since(c.committed) > unfencedPause {
		if err := c.checkOwner(); err != nil {
			return -1, err
		}
	}
	if i, err := c.produce(batch.Records, suspect); err != nil {
		return i, err
	}
	if err := c.writeState(batch.Checkpoint); err != nil {
		return -1, err
	}
	if c.transactional() {
		if err := c.client.EndTransaction(c.ctx, kgo.TryCommit); err != nil {
			return -1, fmt.Errorf("committing: %w", err)
		}
		c.stateEnd++ // the marker
	}
	c.committed = time.Now()
	return -1, nil
}

func (c *session) writeState(checkpoint *change.Checkpoint) error {
	// With no fence, only this look keeps a replaced process from mixing its
	// definitions with its successor's.
	if !c.transactional() && checkpoint.Definitions != c.state.definitions() {
		if err := c.checkOwner(); err != nil {
			return err
		}
	}
	entries, err := c.state.advance(checkpoint)
	if err != nil {
		return sinks.Fatal(err)
	}
	for _, e := range entries {
		record := change.Record{Key: []byte(e.key), Value: e.value}
		if size := recordSize(&record) + framing; size > int(c.batchLimit(c.stateTopic)) {
			return fmt.Errorf("%.300q does not fit state topic %s: raise its %s to at least %d", e.key, c.stateTopic, maxMessageBytes, size)
		}
		if err := c.add(c.topics[c.stateTopic], 0, &record); err != nil {
			return err
		}
	}
	if err := c.flush(); err != nil {
		return err
	}
	if c.interleaved {
		c.interleaved = false
		if err := c.checkOwner(); err != nil {
			return err
		}
	}
	c.log.next = c.stateEnd
	return nil
}

// track notes the offsets that Kafka gave to a window of records.
func (c *session) track(window []kgo.Record) error {
	if window[0].Topic == c.stateTopic {
		end := window[len(window)-1].Offset + 1
		c.interleaved = c.interleaved || end != c.stateEnd+int64(len(window))
		c.stateEnd = end
		return nil
	}
	c.state.wroteAs(window[0].ProducerID)
	for _, t := range c.used {
		for number := range t.spans {
			span, p := &t.spans[number], partition{t.name, int32(number)}
			if span.last == 0 {
				continue
			}
			first, last := window[span.first-1].Offset, window[span.last-1].Offset
			if reached := c.state.offsets[p]; 0 <= first && first < reached && !c.acceptsLoss(t.name) {
				return c.lost(t.name, fmt.Sprintf("partition %d ended at offset %d, before the checkpoint's %d", number, first, reached))
			}
			if last >= 0 { // a broker may not recall the offset of a record that it got twice
				c.state.reach(p, last+1)
			}
		}
		if err := c.noteShape(t.topicShape); err != nil {
			return err
		}
	}
	return nil
}
