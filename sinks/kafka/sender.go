// Package kafka delivers changes to Kafka topics: each batch, and a checkpoint
// with the offsets that it reached, in one transaction. While Kafka is away,
// batches wait in a fallback on disk.
package kafka

import (
	"context"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

// KafkaSender is the sinks.Sender of a Config.
type KafkaSender struct {
	*sinks.AbstractSender
	sink   *sink
	local  *localCopy
	writer *writer
	limits *limits
	cancel context.CancelFunc
}

// NewSender implements sinks.Config. The result is a *KafkaSender.
func (c *Config) NewSender(env sinks.Env) (sinks.Sender, error) {
	sink, err := newSink(c, env)
	if err != nil {
		return nil, err
	}
	s := &KafkaSender{sink: sink, local: &localCopy{sink: sink}}
	s.writer = newWriter(sink, s.local)
	var ctx context.Context
	ctx, s.cancel = context.WithCancel(context.Background())
	if c.OnOversize == oversizeOmit {
		s.limits = &limits{sink: sink, ctx: ctx, topics: map[string]knownLimit{}}
	}
	s.AbstractSender = sinks.NewAbstractSender(c.Settings, sink.env, s.writer.send)
	return s, nil
}

// NewEncoder implements sinks.Sender.
func (s *KafkaSender) NewEncoder() change.Encoder {
	return &encoder{sink: s.sink, format: s.sink.NewEncoder(s.sink.env), limits: s.limits, topics: map[*change.Table]string{}}
}

// Start implements sinks.Sender.
func (s *KafkaSender) Start(ctx context.Context) (held *change.Checkpoint, err error) {
	if err := s.local.load(); err != nil {
		return nil, err
	}
	err = s.Retry(ctx, "connecting to Kafka", func(ctx context.Context) (err error) {
		held, err = s.writer.connect(ctx)
		return err
	})
	return held, err
}

// Flush implements sinks.Flusher.
func (s *KafkaSender) Flush(context.Context) error { return nil }

// Stop implements sinks.Sender.
func (s *KafkaSender) Stop() error {
	s.cancel()
	_ = s.AbstractSender.Stop()
	s.writer.close()
	return s.local.close()
}
