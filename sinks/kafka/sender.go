// Package kafka delivers changes to Kafka topics: each batch, and a checkpoint
// with the offsets that it reached, in one transaction. While Kafka is away,
// batches wait in a fallback on disk.
//
// From the top down: KafkaSender retries; the fallback chooses between disk and
// Kafka; the writer outlives failures and repeats nothing; a session commits with
// one client; its producer writes records; and a link watches over the client.
package kafka

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/layout"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/statetopic"
)

// KafkaSender is the sinks.Sender of a Config.
type KafkaSender struct {
	*sinks.AbstractSender

	sink     *sink
	local    *localCopy
	writer   *writer
	fallback *fallback
	mailbox  *statetopic.Mailbox
	limits   layout.Limit // nil unless columns may be omitted
	stop     func() error
}

var (
	_ sinks.Flusher   = (*KafkaSender)(nil)
	_ sinks.Mailbox   = (*KafkaSender)(nil)
	_ sinks.Inspector = (*KafkaSender)(nil)
)

// NewSender implements sinks.Config. The result is a *KafkaSender.
func (c *Config) NewSender(env sinks.Env) (sinks.Sender, error) {
	sink, err := newSink(c, env)
	if err != nil {
		return nil, err
	}
	running, cancel := context.WithCancel(context.Background())
	s := &KafkaSender{sink: sink, local: &localCopy{sink: sink}, mailbox: sink.state.NewMailbox(running, sink.brokers)}
	s.writer = newWriter(sink, s.local, s.mailbox)
	s.fallback = newFallback(running, sink, s.writer)
	if c.OnOversize == oversizeOmit {
		s.limits = sink.topics.NewLimits(running, sink.brokers).Of
	}
	s.AbstractSender = sinks.NewAbstractSender(c.Settings, sink.env, s.fallback.send)
	s.SetDivert(s.fallback.divert)
	s.stop = sync.OnceValue(func() error {
		err := s.AbstractSender.Stop()
		cancel()
		s.writer.close()
		s.mailbox.Wait()
		return errors.Join(err, s.fallback.close(), s.local.close())
	})
	return s, nil
}

// NewEncoder implements sinks.Sender.
func (s *KafkaSender) NewEncoder() change.Encoder {
	return s.sink.layout.NewEncoder(s.sink.config.NewEncoder(s.sink.env), s.limits, s.sink.env.Log)
}

// Flush waits until the fallback is empty.
func (s *KafkaSender) Flush(ctx context.Context) error { return s.fallback.flush(ctx) }

// Stop implements sinks.Sender. It does not wait for Kafka.
func (s *KafkaSender) Stop() error { return s.stop() }

// Err returns why changes are not reaching Kafka, or nil if they are. Changes
// that go to the fallback are not.
func (s *KafkaSender) Err() error {
	_, err := s.fallback.status()
	return cmp.Or(s.AbstractSender.Err(), err)
}

// Counts includes the draining of the fallback.
func (s *KafkaSender) Counts() sinks.Counts {
	sending, draining := s.AbstractSender.Counts(), s.fallback.retry.Counts()
	return sinks.Counts{Failures: sending.Failures + draining.Failures, Missed: sending.Missed + draining.Missed}
}

// FallbackSize returns the bytes that the fallback takes on disk.
func (s *KafkaSender) FallbackSize() int64 {
	size, _ := s.fallback.status()
	return size
}
