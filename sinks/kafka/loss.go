package kafka

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/sinks"
)

// secondLook is the wait before a loss is believed. One broker's view of the
// cluster can trail the truth for a moment.
const secondLook = 500 * time.Millisecond

// checkNothingLost fails if Kafka no longer has what the checkpoint says it took.
// A partition whose leader is away is checked when it is next written.
func (c *session) checkNothingLost() error {
	losses, err := c.findLosses()
	if err == nil && len(losses) > 0 {
		select {
		case <-time.After(min(secondLook, c.SendTimeout/2)):
		case <-c.ctx.Done():
		}
		losses, err = c.findLosses()
	}
	if err != nil {
		return err
	}
	for _, topic := range slices.Sorted(maps.Keys(losses)) {
		if !c.acceptsLoss(topic) {
			return c.lost(topic, losses[topic])
		}
		c.env.Log.Warn("going on without records that a topic has lost, as accept_lost_topics says", "topic", topic, "loss", losses[topic])
		c.state.forget(topic)
	}
	return nil
}

// findLosses says, by topic, what has happened to it.
func (c *session) findLosses() (map[string]string, error) {
	topics, err := c.describe(slices.Collect(maps.Keys(c.state.topics))...)
	if err != nil {
		return nil, err
	}
	c.progress(0)
	losses := map[string]string{}
	var present []*topicInfo
	for name, t := range topics {
		switch {
		case t.missing():
			losses[name] = "it has been deleted"
		case t.err != nil:
		case recreated(c.state.topics[name].ID, t.id) || len(t.leaders) < int(c.state.topics[name].Partitions):
			losses[name] = "it has been deleted and created again"
		default:
			present = append(present, t)
		}
	}
	for p, end := range c.offsetsAt(highWatermark, present...) {
		if reached := c.state.offsets[p]; end < reached {
			losses[p.topic] = fmt.Sprintf("partition %d ends at offset %d, before the checkpoint's %d", p.number, end, reached)
		}
	}
	c.progress(0)
	return losses, c.ctx.Err()
}

func recreated(old []byte, id [16]byte) bool {
	var none [16]byte
	return id != none && !bytes.Equal(old, none[:]) && !bytes.Equal(old, id[:])
}

// noteShape stores the identity of a topic that has been written to.
func (c *session) noteShape(t topicShape) error {
	old, known := c.state.topics[t.name]
	switch {
	case !known:
	case recreated(old.ID, t.id):
		return fmt.Errorf("%w: %s has been created again", errTopicChanged, t.name)
	case old.Partitions == t.partitions:
		return nil
	default:
		c.env.Log.Warn("a topic's partition count has changed: keys move, so a key's next change may be read before its last",
			"topic", t.name, "from", old.Partitions, "to", t.partitions)
	}
	return c.state.remember(t.name, storedTopic{bytes.Clone(t.id[:]), t.partitions})
}

func (s *sink) acceptsLoss(topic string) bool { return slices.Contains(s.AcceptLostTopics, topic) }

func (s *sink) lost(topic, how string) error {
	return sinks.Fatal(fmt.Errorf("topic %s has lost records that were delivered: %s. To go on without them, list it under accept_lost_topics",
		topic, how))
}
