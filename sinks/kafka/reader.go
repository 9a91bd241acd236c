package kafka

import (
	"cmp"
	"context"
	"maps"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
)

// Reader reads what a sink has written. It writes nothing, joins no group and fences no
// producer. Each call is one attempt, on its own connections.
//
// To learn which key, partition and value a row would have, encode it with the sender's
// NewEncoder, which needs no Start.
//
// Deprecated: Exported only for Millrace's own packages.
type Reader struct{ sink *sink }

// TableTopic describes the topic that holds a table's rows.
//
// Deprecated: Exported only for Millrace's own packages.
type TableTopic struct {
	// Name is empty for an outbox table, whose rows are sent as events.
	Name   string
	Exists bool
	// Expired is true if records may have been removed by something other than compaction.
	Expired   bool
	Compacted bool
}

// Message is a record that was read. Its bytes are valid only during the visit callback.
//
// Deprecated: Exported only for Millrace's own packages.
type Message struct {
	Key, Value []byte
	Headers    []change.Header
	Partition  int32
	Offset     int64
	// Producer is the Kafka producer id that wrote the record, or -1 if it has none.
	Producer int64
}

// NewReader returns a Reader that has not connected yet. It uses only Stream, Log and TablesAt of env.
//
// Deprecated: Exported only for Millrace's own packages.
func (c *Config) NewReader(env sinks.Env) (*Reader, error) {
	sink, err := newSink(c, env)
	if err != nil {
		return nil, err
	}
	return &Reader{sink}, nil
}

// Topic finds the topic of a table.
func (r *Reader) Topic(ctx context.Context, table change.TableName) (found TableTopic, err error) {
	if r.sink.layout.OutboxTables.Has(table) {
		return found, nil
	}
	route := r.sink.layout.TopicOf(table)
	err = r.sink.brokers.Once(ctx, func(l *broker.Link) error {
		located, err := r.sink.topics.Locate(l, route)
		if err != nil {
			return err
		}
		found.Name, found.Exists = located[route].Name, !located[route].Missing()
		if !found.Exists {
			return nil
		}
		described, err := l.Await(found.Name)
		if err != nil {
			return err
		}
		topic := described[found.Name]
		found.Compacted = broker.Compacts(topic.Config[broker.CleanupPolicy])
		// Compaction also advances a partition's start offset. If we may not read the policy, assume
		// delete.
		if !strings.Contains(cmp.Or(topic.Config[broker.CleanupPolicy], "delete"), "delete") {
			return nil
		}
		starts := l.OffsetsAt(broker.LogStart, topic)
		for number := range topic.Leaders {
			start, known := starts[broker.Partition{Topic: topic.Name, Number: int32(number)}]
			if !known {
				if start, err = l.Log(topic, int32(number)).OffsetAt(broker.LogStart); err != nil {
					return err
				}
			}
			found.Expired = found.Expired || start > 0
		}
		return nil
	})
	return found, err
}

// Read visits a topic's committed messages, partition by partition. It starts at the
// given offsets, or at the beginning, and stops at the end or at a transaction that
// stays open. It returns the offsets to continue from. A missing topic counts as empty.
// After an error, a call with the same offsets visits some messages again.
func (r *Reader) Read(ctx context.Context, topic string, from map[int32]int64, visit func(*Message) error) (map[int32]int64, error) {
	next := map[int32]int64{}
	maps.Copy(next, from)
	var message Message
	pass := func(record *kgo.Record) error {
		message = Message{record.Key, record.Value, message.Headers[:0], record.Partition, record.Offset, record.ProducerID}
		for _, header := range record.Headers {
			message.Headers = append(message.Headers, change.Header(header))
		}
		return visit(&message)
	}
	err := r.sink.brokers.Once(ctx, func(l *broker.Link) error {
		described, err := l.Describe(topic)
		if err != nil || described[topic].Missing() {
			return err
		}
		if described, err = l.Await(topic); err != nil {
			return err
		}
		for number := range int32(len(described[topic].Leaders)) {
			log := l.Log(described[topic], number)
			if next[number], err = log.Scan(next[number], kgo.ReadCommitted(), r.sink.brokers.MarkerPatience(), pass); err != nil {
				return err
			}
			l.Progress()
		}
		return nil
	}, kgo.BrokerMaxReadBytes(1<<30))
	if err != nil {
		return nil, err
	}
	return next, nil
}

// Producers returns the producer ids that the sink is known to have written with. They
// identify the sink's own messages. A running stream adds ids, so call this after
// reading the messages.
func (r *Reader) Producers(ctx context.Context) (ids map[int64]bool, err error) {
	err = r.sink.brokers.Once(ctx, func(l *broker.Link) error {
		_, state, err := r.sink.state.Read(l)
		if err == nil {
			ids = state.Producers()
		}
		return err
	})
	return ids, err
}
