package kafka

import (
	"cmp"
	"errors"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

// Mode returns the delivery mode: starting, direct, spooling, draining or stopped.
func (s *KafkaSender) Mode() string { return string(s.ledger.mode()) }

// Err returns why changes are not reaching Kafka, or nil if they are. It is not nil
// while changes go only to the fallback.
func (s *KafkaSender) Err() error {
	if err := cmp.Or(s.AbstractSender.Err(), s.ledger.trouble()); !errors.Is(err, sinks.ErrStopped) {
		return err
	}
	return nil
}

// Counts includes the drainer's attempts.
func (s *KafkaSender) Counts() sinks.Counts {
	sending, draining := s.AbstractSender.Counts(), s.fallback.retry.Counts()
	return sinks.Counts{Failures: sending.Failures + draining.Failures, Missed: sending.Missed + draining.Missed}
}

// FallbackSize returns the bytes that the fallback takes on disk.
func (s *KafkaSender) FallbackSize() int64 {
	if queue := s.fallback.queue.Load(); queue != nil {
		return queue.Size()
	}
	return 0
}

// Backlog reports whether changes are waiting in the fallback. It also returns the
// checkpoint that they follow, which is nil if Kafka has none.
func (s *KafkaSender) Backlog() (after *change.Checkpoint, waiting bool) {
	if queue := s.fallback.queue.Load(); queue != nil {
		return queue.Base(), queue.Tail() != nil
	}
	return nil, false
}

// Offsets returns the same offsets as Inspect, but from memory, or nil while the sender
// is not connected. It waits for any attempt in progress.
func (s *KafkaSender) Offsets() map[string]map[int32]int64 { return s.writer.offsets() }

// Throttled returns the time for which brokers have paused the sender because of a quota.
func (s *KafkaSender) Throttled() time.Duration { return s.sink.brokers.Throttle.Total() }

// Producer names the producer in use: pipelined or standard.
func (s *KafkaSender) Producer() string {
	if fast := s.sink.txn.Fast; fast != nil && fast.Pipelined() {
		return pipelinedProducer
	}
	return standardProducer
}
