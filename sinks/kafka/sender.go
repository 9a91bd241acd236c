// Package kafka delivers changes to Kafka topics. Each batch is committed in one Kafka
// transaction, together with a checkpoint and the offsets that the batch reached. While
// Kafka is unavailable, batches wait in the fallback, a queue on disk.
//
// Package internal/delivery makes every decision about recovery, and this package
// carries the decisions out. From the top down: KafkaSender retries; the fallback
// passes a batch to disk or to the writer; the writer commits it through a session of
// internal/txn. The ledger gives all three access to the delivery core.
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
	s.writer = &writer{sink: sink, ledger: s.ledger, mailbox: s.mailbox, running: running, claim: statetopic.NewClaim(rand.Text(), env.Stream, c.Name)}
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

// BatchLimit limits a commit to what a slow link or a quota allows in about
// send_timeout. See pipeline.Limited.
func (s *KafkaSender) BatchLimit() int64 { return s.sink.txn.Pace.CommitLimit() }

// halt enters Stopped mode after an error has ended a retry loop.
func (s *KafkaSender) halt(ctx context.Context, err error) error {
	if _, cut := errors.AsType[*change.CutError](err); err != nil && !cut && ctx.Err() == nil {
		s.ledger.stop(err)
	}
	return err
}

// Flush waits until the fallback is empty. With Cuts, it also waits for a cut that covers
// everything sent.
func (s *KafkaSender) Flush(ctx context.Context) error {
	err := s.ledger.await(ctx, func(core *delivery.Core) bool { return !queueing(core) && core.Mode() != delivery.Stopped })
	if err != nil || s.sink.txn.Cuts == nil {
		return err
	}
	return s.halt(ctx, s.Retry(ctx, "writing the last cut", s.writer.cut))
}

// Stop implements sinks.Sender. It does not wait for Kafka.
func (s *KafkaSender) Stop() error { return s.stop() }
