// Package kafka delivers changes to Kafka topics: each batch, and a checkpoint
// with the offsets that it reached, in one transaction. While Kafka is unavailable,
// batches wait in a fallback on disk.
//
// Every decision about recovery is made by internal/delivery, and this package
// carries it out. From the top down: KafkaSender retries; the fallback takes a batch
// to disk or to the writer; the writer commits it through a session of internal/txn.
// The ledger shares the core between them.
package kafka

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/delivery"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/layout"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/statetopic"
)

// KafkaSender is the sinks.Sender of a Config.
type KafkaSender struct {
	*sinks.AbstractSender

	sink     *sink
	ledger   *ledger
	writer   *writer
	fallback *fallback
	mailbox  *statetopic.Mailbox
	creator  *topicCreator
	limit    layout.Limit // nil unless columns may be omitted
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
	s := &KafkaSender{sink: sink, ledger: newLedger(env.StateDir, sink.env.Log), mailbox: sink.state.NewMailbox(running, sink.brokers)}
	s.writer = &writer{sink: sink, ledger: s.ledger, mailbox: s.mailbox, claim: statetopic.NewClaim(rand.Text(), env.Stream, c.Name)}
	s.fallback = newFallback(running, sink, s.writer)
	s.creator = &topicCreator{sink: sink, running: running}
	if c.OnOversize == oversizeOmit {
		s.limit = sink.topics.NewLimits(running, sink.brokers).Of
	}
	s.AbstractSender = sinks.NewAbstractSender(c.Settings, sink.env, s.fallback.send)
	s.SetDivert(s.fallback.divert)
	s.stop = sync.OnceValue(func() error {
		err := s.AbstractSender.Stop()
		cancel()
		s.writer.close()
		s.mailbox.Wait()
		s.creator.work.Wait()
		return errors.Join(err, s.fallback.close(), s.ledger.close())
	})
	return s, nil
}

// NewEncoder implements sinks.Sender.
func (s *KafkaSender) NewEncoder() change.Encoder {
	config, env, l := &s.sink.config, s.sink.env, s.sink.layout
	formats := layout.Formats{Messages: config.NewEncoder(env)}
	if l.TransactionTopic != "" {
		formats.Transactions = config.NewMetadataEncoder(env, l.TransactionTopic)
	}
	if l.HeartbeatTopic != "" {
		formats.Heartbeats = config.NewMetadataEncoder(env, l.HeartbeatTopic)
	}
	return l.NewEncoder(formats, s.limit, env.Log)
}

// Send implements sinks.Sender.
func (s *KafkaSender) Send(ctx context.Context, batch *change.Batch) error {
	return s.halt(ctx, s.AbstractSender.Send(ctx, batch))
}

// BatchLimit keeps commits to what a thin link or a quota carries in about
// send_timeout: see pipeline.Limited.
func (s *KafkaSender) BatchLimit() int64 { return s.sink.txn.Pace.CommitLimit() }

// halt enters the mode Stopped for an error that has ended a retry loop.
func (s *KafkaSender) halt(ctx context.Context, err error) error {
	if _, cut := errors.AsType[*change.CutError](err); err != nil && !cut && ctx.Err() == nil {
		s.ledger.stop(err)
	}
	return err
}

// Flush waits until the fallback is empty.
func (s *KafkaSender) Flush(ctx context.Context) error {
	return s.ledger.await(ctx, func(core *delivery.Core) bool { return !queueing(core) && core.Mode() != delivery.Stopped })
}

// Stop implements sinks.Sender. It does not wait for Kafka.
func (s *KafkaSender) Stop() error { return s.stop() }
