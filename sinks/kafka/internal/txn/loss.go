package txn

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/backoff"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/statetopic"
)

// ErrRecordsLost means that a topic no longer has records that a checkpoint covers.
var ErrRecordsLost = errors.New("has lost records that were delivered")

// secondLook is the delay before a loss is checked again. One broker's metadata can briefly be stale.
const secondLook = 500 * time.Millisecond

// checkNothingLost fails if Kafka no longer has records that the checkpoint covers. A
// partition whose leader is unavailable is checked when it is next written.
func (c *Session) checkNothingLost() error {
	losses, err := FindLosses(c.link, c.state)
	if err == nil && len(losses) > 0 {
		backoff.Sleep(c.link.Context(), min(secondLook, c.options.Brokers.SendTimeout/2))
		losses, err = FindLosses(c.link, c.state)
	}
	if err != nil {
		return err
	}
	for topic, loss := range losses {
		switch {
		case c.acceptsLoss(topic):
			c.options.Brokers.Log.Warn("a topic has lost records; continuing because accept_lost_topics lists it", "topic", topic, "loss", loss)
		case slices.Contains(c.unused, topic):
			c.options.Brokers.Log.Info("no longer tracking a topic that no captured table uses", "topic", topic, "loss", loss)
		default:
			continue
		}
		c.state.Forget(topic)
		delete(losses, topic)
	}
	if len(losses) > 0 {
		return sinks.Fatal(&LossError{Topics: losses, Checkpoint: c.state.Checkpoint()})
	}
	return nil
}

// FindLosses returns a description of the loss for each topic that has lost records.
func FindLosses(l *broker.Link, state *statetopic.State) (map[string]string, error) {
	topics, err := l.Describe(slices.Collect(maps.Keys(state.Topics()))...)
	if err != nil {
		return nil, err
	}
	l.Progress()
	losses := map[string]string{}
	var present []*broker.Topic
	for name, t := range topics {
		switch {
		case t.Missing():
			losses[name] = "it has been deleted"
		case t.Err != nil:
		case recreated(state.Topics()[name].ID, t.ID) || len(t.Leaders) < int(state.Topics()[name].Partitions):
			losses[name] = "it has been deleted and recreated"
		default:
			present = append(present, t)
		}
	}
	for p, end := range l.OffsetsAt(broker.HighWatermark, present...) {
		if reached := state.Offset(p); end < reached {
			losses[p.Topic] = fmt.Sprintf("partition %d ends at offset %d, before the checkpoint's %d", p.Number, end, reached)
		}
	}
	l.Progress()
	return losses, l.Context().Err()
}

func recreated(old []byte, id [16]byte) bool {
	var none [16]byte
	return id != none && !bytes.Equal(old, none[:]) && !bytes.Equal(old, id[:])
}

// noteShape stores the identity of a topic that has been written to.
func (c *Session) noteShape(t shape) error {
	old, known := c.state.Topics()[t.name]
	switch {
	case !known:
	case recreated(old.ID, t.id):
		return fmt.Errorf("%w: %s has been recreated", ErrTopicChanged, t.name)
	case old.Partitions == t.partitions:
		return nil
	default:
		c.options.Brokers.Log.Warn("a topic's partition count has changed; "+
			"keys move between partitions, so consumers may read a key's changes out of order",
			"topic", t.name, "from", old.Partitions, "to", t.partitions)
	}
	return c.state.Remember(t.name, statetopic.Identity{ID: bytes.Clone(t.id[:]), Partitions: t.partitions})
}

func (c *Session) acceptsLoss(topic string) bool {
	return slices.Contains(c.options.AcceptLostTopics, topic)
}

// LossError is ErrRecordsLost with the affected topics.
type LossError struct {
	// Topics describes the loss in each topic.
	Topics map[string]string
	// Checkpoint is Kafka's, if the loss was found at the start of a session.
	Checkpoint *change.Checkpoint
}

func (e *LossError) Error() string {
	names := slices.Sorted(maps.Keys(e.Topics))
	text := fmt.Sprintf("topic %s %v: %s", names[0], ErrRecordsLost, e.Topics[names[0]])
	if len(names) > 1 {
		return fmt.Sprintf("%s. So have %s. To continue without those records, list the topics under accept_lost_topics", text, strings.Join(names[1:], ", "))
	}
	return text + ". To continue without those records, list the topic under accept_lost_topics"
}

func (e *LossError) Unwrap() error { return ErrRecordsLost }

func lost(topic, how string) error {
	return sinks.Fatal(&LossError{Topics: map[string]string{topic: how}})
}
