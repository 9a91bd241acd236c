package kafka

import (
	"context"
	"errors"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// firstContact is how long a start with a filled fallback waits for Kafka's word.
const firstContact = time.Second

var errNotYetReached = errors.New("the fallback holds changes, and Kafka has not answered yet")

// Start claims the stream and returns Kafka's checkpoint, or the fallback's if that
// holds anything. If Kafka is away, the local copy serves; with none, Start waits.
//
// A checkpoint that Kafka has not confirmed comes with its Seq raised, because
// Kafka may hold messages beyond it.
func (s *KafkaSender) Start(ctx context.Context) (*change.Checkpoint, error) {
	if err := s.local.load(); err != nil {
		return nil, err
	}
	if err := s.fallback.open(); err != nil {
		return nil, err
	}
	s.mailbox.Start()
	if tail := s.fallback.queue.Tail(); tail != nil {
		return s.startFromFallback(ctx, tail)
	}

	local := s.local.snapshot()
	mayGoOn := local.Checkpoint != nil && !local.Copying && (s.fallback.enabled() || s.sink.config.CanMissEvent)
	trying, giveUp := context.WithCancel(ctx)
	defer giveUp()
	var held *change.Checkpoint
	var cause error
	err := s.Retry(trying, "connecting to Kafka", func(ctx context.Context) error {
		if held, cause = s.writer.connect(ctx); cause != nil && mayGoOn {
			giveUp()
		}
		return cause
	})
	if mayGoOn && errors.Is(err, context.Canceled) && ctx.Err() == nil {
		return s.startFromLocalCopy(local.Checkpoint, cause)
	}
	return held, err
}

func (s *KafkaSender) startFromLocalCopy(local *change.Checkpoint, cause error) (*change.Checkpoint, error) {
	raised, err := s.local.raise(local, 0)
	if err != nil {
		return nil, err
	}
	s.sink.env.Log.Warn("Kafka is away: starting from the local copy of its checkpoint", "position", local.Position.String(), "error", cause)
	s.writer.resume(local, nil)
	s.writer.goOnUnconnected()
	if s.fallback.enabled() {
		s.fallback.resume(local, cause)
	}
	return raised, nil
}

func (s *KafkaSender) startFromFallback(ctx context.Context, tail *change.Checkpoint) (*change.Checkpoint, error) {
	f := s.fallback
	s.sink.env.Log.Info("the fallback holds changes: new ones queue behind them", "dir", f.fallbackDir(), "position", tail.Position.String())
	s.writer.resume(f.queue.Base(), tail)
	f.resume(tail, errNotYetReached)

	waiting, cancel := context.WithTimeout(ctx, firstContact)
	defer cancel()
	err := f.await(waiting, func() bool { return f.outage == nil })
	if err != nil && (ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded)) {
		return nil, err
	}
	held := s.local.checkpoint()
	switch {
	case err == nil && (held == nil || held.Seq <= tail.Seq && tail.Reached(held)):
		return tail, nil
	case err == nil && held.Seq > tail.Seq && held.Reached(tail): // the binlog at tail may be long gone
		return held, nil
	case held != nil:
		return s.local.raise(tail, held.Seq)
	}
	return s.local.raise(tail, 0)
}
