package kafka

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Kafka 4.4.0 ends a transaction without writing its marker to partitions that
// have no leader (KAFKA-20734). It hangs there: consumers wait, and our next marker
// decides for it, which would show aborted rows or hide committed ones.
//
// So a session, once it has fenced, settles what it finds open, by an empty
// transaction on those partitions. Its markers do nothing to another producer's.

// settleState ends a transaction that hangs on the state topic, as its rows ended.
// If no partition has heard of the end it commits, which is as sound: a
// checkpoint is written only after Kafka has all its rows.
func (c *session) settleState() error {
	if !c.transactional() {
		return nil
	}
	if err := c.log.catchUp(0); err != nil {
		return err
	}
	var open []*kgo.Record
	_, err := c.log.scan(c.log.next, kgo.ReadUncommitted(), 0, func(r *kgo.Record) error {
		if r.Attrs.IsTransactional() {
			open = append(open, r)
		}
		return nil
	})
	if err != nil || len(open) == 0 {
		return err
	}
	// A marker that was only late has come by now.
	if stable, err := c.log.offsetAt(lastStable); err != nil || stable > open[0].Offset {
		return err
	}
	aborted := false
	switch checkpoints := slices.DeleteFunc(open, func(r *kgo.Record) bool { return string(r.Key) != checkpointKey }); len(checkpoints) {
	case 0:
		aborted = true
	case 1:
		if aborted, err = c.rowsWereAborted(checkpoints[0]); err != nil {
			return fmt.Errorf("finding out how the transaction that hangs on state topic %s ended: %w", c.stateTopic, err)
		}
	default: // one marker cannot decide for several
		return nil
	}
	return c.writeMarkers([]partition{{c.stateTopic, 0}}, !aborted)
}

// rowsWereAborted asks the partitions that an open checkpoint has moved.
func (c *session) rowsWereAborted(checkpoint *kgo.Record) (bool, error) {
	var open storedCheckpoint
	if err := decodeVersioned("checkpoint", checkpoint.Value, &open); err != nil {
		return false, c.log.damaged(err)
	}
	committed, err := c.log.decode()
	if err != nil {
		return false, err
	}
	topics, err := c.describe(slices.Collect(maps.Keys(open.Offsets))...)
	if err != nil {
		return false, err
	}
	for name, offsets := range open.Offsets {
		for number, reached := range offsets {
			if reached == committed.offsets[partition{name, number}] {
				continue
			}
			if number < 0 || int(number) >= len(topics[name].leaders) {
				return false, fmt.Errorf("topic %s has no partition %d", name, number)
			}
			log := partitionLog{c.link, topics[name], number}
			end, err := log.offsetAt(highWatermark)
			if err != nil {
				return false, err
			}
			if c.progress(0); end > reached { // there may be a marker
				return log.wasAborted(reached-1, checkpoint.ProducerID)
			}
		}
	}
	return false, nil
}

// wasAborted tells how a producer's record ended, or fails if that cannot be seen.
func (p *partitionLog) wasAborted(offset, producer int64) (bool, error) {
	answer, err := p.fetch(offset, kgo.ReadCommitted())
	switch {
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return false, fmt.Errorf("allow Read on topic %s: %w", p.topic.name, err)
	case err != nil:
		return false, fmt.Errorf("reading topic %s: %w", p.topic.name, err)
	case answer.LastStableOffset <= offset:
		return false, fmt.Errorf("topic %s has an open transaction too, and later records", p.topic.name)
	}
	return slices.ContainsFunc(answer.AbortedTransactions, func(aborted kmsg.FetchResponseTopicPartitionAbortedTransaction) bool {
		return aborted.ProducerID == producer && aborted.FirstOffset <= offset
	}), nil
}

// settleBeforeWriting waits until the partitions of the records have been settled.
// One that has no leader holds up no batch that leaves it alone.
func (c *session) settleBeforeWriting(records []change.Record) error {
	err := c.settleTopics(c.unsettledTopics(records))
	for tries := 0; err == nil; tries++ {
		names := c.unsettledTopics(records)
		if len(names) == 0 {
			return nil
		}
		if err = c.pause(tries, fmt.Errorf("topic %s: %w", names[0], kerr.LeaderNotAvailable)); err == nil {
			err = c.settleRows(names)
		}
	}
	return err
}

// unsettledTopics returns the topics in which a record goes to a partition that is not settled.
func (c *session) unsettledTopics(records []change.Record) []string {
	var t *topic
	var route string
	var whole bool
	names := map[string]bool{}
	for i := range records {
		r := &records[i].Route
		if t == nil || r.Topic != route {
			route, t = r.Topic, c.topics[r.Topic]
			whole = c.allSettled[t.name]
		}
		if !whole && (r.Broadcast || !c.settled[partition{t.name, int32(r.Hash % t.partitions)}]) {
			names[t.name] = true
		}
	}
	return slices.Collect(maps.Keys(names))
}

// settleTopics is settleRows in steps that each fit send_timeout.
func (c *session) settleTopics(names []string) error {
	for names := range slices.Chunk(names, 10*topicsPerRequest) {
		if err := c.settleRows(names); err != nil {
			return err
		}
		c.progress(0)
	}
	return c.ctx.Err()
}

// settleRows ends what is open on the topics as the checkpoint says: records that
// it covers are committed and later ones aborted. It passes over partitions that
// do not answer.
func (c *session) settleRows(names []string) error {
	if !c.transactional() {
		return nil
	}
	described, err := c.describe(names...)
	if err != nil {
		return err
	}
	topics := slices.Collect(maps.Values(described))
	ends, stables := c.offsetsAt(highWatermark, topics...), c.offsetsAt(lastStable, topics...)
	var commit, abort []partition
	for _, t := range topics {
		answered := t.err == nil
		for number := range t.leaders {
			p := partition{t.name, int32(number)}
			end, hasEnd := ends[p]
			stable, hasStable := stables[p]
			switch reached := c.state.offsets[p]; {
			case c.settled[p]:
			case !hasEnd || !hasStable:
				answered = false
				continue
			case stable >= end:
			case stable >= reached:
				abort = append(abort, p)
			case end == reached:
				commit = append(commit, p)
			default: // open on both sides of the checkpoint, as another producer's may be
			}
			c.settled[p] = true
		}
		c.allSettled[t.name] = answered
	}
	if err := c.writeMarkers(commit, true); err != nil {
		return err
	}
	return c.writeMarkers(abort, false)
}
