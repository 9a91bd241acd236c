package txn

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/statetopic"
)

// Kafka 4.4.0 ends a transaction without writing its marker to partitions that have no
// leader (KAFKA-20734). The transaction then hangs on those partitions. Consumers
// block, and our next marker decides its outcome, which could expose aborted rows or
// hide committed ones.
//
// So after fencing, a session settles any transaction that it finds open, by running an
// empty transaction on those partitions. Its markers do not affect other producers'
// transactions.

// settleState ends a transaction that hangs on the state topic, with the same outcome
// as its rows. If no partition has a marker, it commits. That is equally safe, because
// a checkpoint is written only after Kafka has all its rows.
func (c *Session) settleState() error {
	if !c.options.transactional() {
		return nil
	}
	attempts, hangs, err := c.log.Hanging()
	if !hangs || len(attempts) > 1 { // one marker cannot decide for several
		return err
	}
	aborted := true
	if len(attempts) == 1 {
		if aborted, err = c.rowsWereAborted(attempts[0]); err != nil {
			return fmt.Errorf("determining the outcome of the hanging transaction on state topic %s: %w", c.stateTopic.name, err)
		}
	}
	return c.writeMarkers([]broker.Partition{{Topic: c.stateTopic.name}}, !aborted)
}

// rowsWereAborted checks the partitions whose offsets an uncommitted checkpoint has advanced.
func (c *Session) rowsWereAborted(open statetopic.Attempt) (bool, error) {
	committed, err := c.log.Decode()
	if err != nil {
		return false, err
	}
	topics, err := c.link.Describe(slices.Collect(maps.Keys(open.Offsets))...)
	if err != nil {
		return false, err
	}
	for name, offsets := range open.Offsets {
		for number, reached := range offsets {
			if reached == committed.Offset(broker.Partition{Topic: name, Number: number}) {
				continue
			}
			if number < 0 || int(number) >= len(topics[name].Leaders) {
				return false, fmt.Errorf("topic %s has no partition %d", name, number)
			}
			log := c.link.Log(topics[name], number)
			end, err := log.OffsetAt(broker.HighWatermark)
			if err != nil {
				return false, err
			}
			c.link.Progress()
			if end > reached { // there may be a marker
				return wasAborted(log, name, reached-1, open.Producer)
			}
		}
	}
	return false, nil
}

// wasAborted reports whether a producer's record was aborted. It fails if the outcome is not visible.
func wasAborted(log *broker.PartitionLog, topic string, offset, producer int64) (bool, error) {
	answer, err := log.Fetch(offset, kgo.ReadCommitted())
	switch {
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return false, fmt.Errorf("allow Read on topic %s: %w", topic, err)
	case err != nil:
		return false, fmt.Errorf("reading topic %s: %w", topic, err)
	case answer.LastStableOffset <= offset:
		return false, fmt.Errorf("topic %s also has an open transaction, followed by later records", topic)
	}
	return slices.ContainsFunc(answer.AbortedTransactions, func(aborted kmsg.FetchResponseTopicPartitionAbortedTransaction) bool {
		return aborted.ProducerID == producer && aborted.FirstOffset <= offset
	}), nil
}

// settleBeforeWriting waits until the records' partitions have been settled. A
// partition with no leader blocks only the batches that write to it.
func (c *Session) settleBeforeWriting(records []change.Record) error {
	err := c.settleTopics(c.unsettledTopics(records))
	for tries := 0; err == nil; tries++ {
		names := c.unsettledTopics(records)
		if len(names) == 0 {
			return nil
		}
		if err = c.link.Pause(tries, fmt.Errorf("topic %s: %w", names[0], kerr.LeaderNotAvailable)); err == nil {
			err = c.settleRows(names)
		}
	}
	return err
}

// unsettledTopics returns the topics in which a record goes to a partition that is not settled.
func (c *Session) unsettledTopics(records []change.Record) []string {
	var t *topic
	var route string
	var whole bool
	names := map[string]bool{}
	for i := range records {
		r := &records[i].Route
		if t == nil || r.Topic != route {
			route, t = r.Topic, c.catalog.topics[r.Topic]
			whole = c.allSettled[t.name]
		}
		if !whole && (r.Broadcast || !c.settled[broker.Partition{Topic: t.name, Number: int32(r.Hash % t.partitions)}]) {
			names[t.name] = true
		}
	}
	return slices.Collect(maps.Keys(names))
}

// settleTopics runs settleRows in steps that each fit within send_timeout.
func (c *Session) settleTopics(names []string) error {
	for names := range slices.Chunk(names, 10*broker.TopicsPerRequest) {
		if err := c.settleRows(names); err != nil {
			return err
		}
		c.link.Progress()
	}
	return c.link.Context().Err()
}

// settleRows ends open transactions on the topics according to the checkpoint: it
// commits the records that the checkpoint covers, and aborts later ones. It skips
// unavailable partitions.
func (c *Session) settleRows(names []string) error {
	if !c.options.transactional() {
		return nil
	}
	described, err := c.link.Describe(names...)
	if err != nil {
		return err
	}
	topics := slices.Collect(maps.Values(described))
	ends, stables := c.link.OffsetsAt(broker.HighWatermark, topics...), c.link.OffsetsAt(broker.LastStable, topics...)
	var commit, abort []broker.Partition
	for _, t := range topics {
		answered := t.Err == nil
		for number := range t.Leaders {
			p := broker.Partition{Topic: t.Name, Number: int32(number)}
			end, hasEnd := ends[p]
			stable, hasStable := stables[p]
			switch reached := c.state.Offset(p); {
			case c.settled[p]:
			case !hasEnd || !hasStable:
				answered = false
				continue
			case stable >= end:
			case stable >= reached:
				abort = append(abort, p)
			case end == reached:
				commit = append(commit, p)
			default: // open on both sides of the checkpoint, so it may be another producer's
			}
			c.settled[p] = true
		}
		c.allSettled[t.Name] = answered
	}
	if err := c.writeMarkers(commit, true); err != nil {
		return err
	}
	return c.writeMarkers(abort, false)
}
