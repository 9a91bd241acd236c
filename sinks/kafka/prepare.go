package kafka

import (
	"context"
	"sync"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/delivery"
)

var _ sinks.Preparer = (*KafkaSender)(nil)

// Prepare implements sinks.Preparer with create_topics_at_start.
func (s *KafkaSender) Prepare(ctx context.Context, tables func() []change.TableName) error {
	if !s.sink.config.CreateTopicsAtStart {
		return nil
	}
	tried := s.creator.start(s.sink.layout.TopicsOf(tables()))
	if s.ledger.mode() == delivery.Spooling { // Kafka is unavailable, and the fallback need not wait for it
		return nil
	}
	select {
	case <-tried:
	case <-ctx.Done():
	}
	return nil
}

// topicCreator creates topics in the background, on its own connection.
//
// It may recreate a topic that was deleted with records in it. This does not hide the
// loss, because a session checks each topic's id and offsets.
type topicCreator struct {
	sink    *sink
	running context.Context // ends when the sender stops
	work    sync.WaitGroup
}

// start retries until the topics exist. The returned channel is closed after the first failed attempt,
// or when the work ends.
func (c *topicCreator) start(routes []string) <-chan struct{} {
	tried := make(chan struct{})
	release := sync.OnceFunc(func() { close(tried) })
	c.work.Go(func() {
		defer release()
		attempts := 0
		retry := sinks.NewAbstractSender(c.sink.config.Settings, c.sink.env, nil)
		err := retry.Retry(c.running, "creating topics", func(ctx context.Context) error {
			attempts++
			if attempts > 1 {
				release()
			}
			return c.sink.brokers.Once(ctx, func(l *broker.Link) error { return c.sink.topics.CreateMissing(l, routes) })
		})
		if err != nil && c.running.Err() == nil && c.sink.env.Fail != nil {
			c.sink.env.Fail(err)
		}
	})
	return tried
}
