package txn

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka/cuts"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/layout"
)

// Cuts adds a cut to some of a sink's commits. It outlives sessions, and is used by one at a time.
//
// A cut is built from the state that its own transaction commits. So it is as accurate as the
// checkpoint, whether or not the batch came through the fallback. The cuts topic is not part of
// that state. A cut that is lost, or aborted because its transaction hangs, only makes a
// consumer's next step longer.
type Cuts struct {
	Topic, Shard string
	// Key identifies the writer, so that compaction keeps each writer's last cut.
	Key   string
	Every time.Duration
	// Copying is sinks.Env.Copying.
	Copying func(*change.Checkpoint) ([]change.TableName, error)

	// last is when the latest cut was made, or zero if the next cut is due at once.
	last time.Time
	// current is true if Kafka's checkpoint has a cut, or cannot have one.
	current bool
}

// Owed reports whether Kafka's checkpoint may lack a cut that it could have.
func (c *Cuts) Owed() bool { return !c.current }

// Hurry makes the next commit include a cut, if possible.
func (c *Cuts) Hurry() { c.last = time.Time{} }

// prepareCut decides whether the next commit has a cut, and then finds or creates its topic.
func (c *Session) prepareCut(next *change.Checkpoint) error {
	c.cut = c.cut[:0]
	cuts := c.options.Cuts
	if cuts == nil || next.Partial != nil || time.Since(cuts.last) < cuts.Every {
		return nil
	}
	if _, written := c.state.Topics()[cuts.Topic]; written {
		return broker.Reject(fmt.Errorf("topic %s holds the sink's messages: set cuts.topic to another topic", cuts.Topic))
	}
	c.cut = append(c.cut, change.Record{Key: []byte(cuts.Key), Route: change.Route{Topic: cuts.Topic}})
	if err := c.catalog.resolve(c.cut); err != nil {
		return err
	}
	if c.catalog.topics[cuts.Topic] == nil {
		return broker.Hold(fmt.Errorf("cuts topic %s does not exist and create_topics is off: create it with one partition", cuts.Topic))
	}
	return nil
}

// addCut must be called after the commit's records are acknowledged, because the cut
// lists their offsets.
func (c *Session) addCut(next *change.Checkpoint) error {
	if len(c.cut) == 0 {
		return nil
	}
	millis, possible := c.state.Cut(next, time.Now())
	if !possible {
		return nil
	}
	copying, err := c.options.Cuts.copying(next)
	if err != nil {
		return sinks.Fatal(err)
	}
	record, topic := &c.cut[0], c.catalog.topics[c.options.Cuts.Topic]
	record.Value, _ = json.Marshal(cuts.Cut{ // plain data cannot fail
		GTIDs: next.GTIDs.String(), File: next.Position.File, Pos: next.Position.Offset, Millis: millis,
		Offsets: c.state.Offsets(), Copying: copying, Shard: c.options.Cuts.Shard,
	})
	if size := layout.RecordSize(record) + layout.Framing; size > topic.limit {
		return broker.Hold(fmt.Errorf("a cut is too large for topic %s: raise its %s to at least %d", topic.name, broker.MaxMessageBytes, size))
	}
	return c.producer.add(topic, 0, record)
}

// noteCut is called after a successful commit.
func (c *Session) noteCut(next *change.Checkpoint, began time.Time) {
	cuts := c.options.Cuts
	if cuts == nil {
		return
	}
	cuts.current = len(c.cut) > 0 || next.Partial != nil
	if len(c.cut) > 0 && c.cut[0].Value != nil {
		cuts.last = began
	}
}

func (c *Cuts) copying(at *change.Checkpoint) ([]string, error) {
	names := []string{}
	if c.Copying == nil {
		return names, nil
	}
	tables, err := c.Copying(at)
	for _, table := range tables {
		names = append(names, table.String())
	}
	slices.Sort(names)
	return names, err
}

// RestoreCuts adds to a rebuilt state what cuts need from the lost one: the offsets of
// the routes whose topics exist. See also [statetopic.State.SuspendCuts].
func (c *Session) RestoreCuts(routes []string, since time.Time) error {
	c.state.SuspendCuts(since)
	located, err := c.options.Topics.Locate(c.link, routes...)
	if err != nil {
		return err
	}
	for _, t := range located {
		if t.Missing() || t.Name == c.options.Cuts.Topic {
			continue
		}
		if t.Err != nil {
			return fmt.Errorf("topic %s: %w", t.Name, t.Err)
		}
		for number := range int32(len(t.Leaders)) {
			end, err := c.link.Log(t, number).OffsetAt(broker.LastStable)
			if err != nil {
				return err
			}
			if end > 0 {
				c.state.Reach(broker.Partition{Topic: t.Name, Number: number}, end)
			}
			c.link.Progress()
		}
		if err := c.noteShape(c.catalog.shape(t)); err != nil {
			return err
		}
	}
	return nil
}
