package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/delivery"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/spool"
)

// firstContact is how long Start waits for Kafka if the fallback is not empty.
const firstContact = time.Second

// Start claims the stream and returns the checkpoint to resume from: the fallback's if
// the fallback is not empty, otherwise Kafka's. If Kafka is unavailable, Start uses the
// local checkpoint. If there is none, it waits.
//
// If Kafka has not confirmed the checkpoint, its Seq is raised, because Kafka may have
// messages beyond it.
func (s *KafkaSender) Start(ctx context.Context) (*change.Checkpoint, error) {
	local, err := s.ledger.load()
	if err != nil {
		return nil, s.sink.unreadableLocal(err)
	}
	return s.start(ctx, local, s.sink.spools() || s.sink.config.CanMissEvent, s.writer.connect)
}

func (s *KafkaSender) start(ctx context.Context, local delivery.Local, offline bool, connect func(context.Context) error) (*change.Checkpoint, error) {
	if warning, fix := s.sink.outdatedFallback(); warning != "" {
		s.sink.env.Log.Warn(warning, "fix", fix)
	}
	queue, err := s.fallback.open(delivery.Options{
		Claim: s.writer.claim.ID, StartsOffline: offline, Spools: s.sink.spools(), Unfenced: s.sink.config.Delivery == atLeastOnce,
	}, local)
	if err != nil {
		return nil, err
	}
	if tail := queue.Tail(); tail != nil {
		s.sink.env.Log.Info("the fallback holds changes: new ones queue behind them",
			"dir", s.sink.fallbackDir(), "position", tail.Position.String())
		err = s.awaitDrainer(ctx)
	} else {
		err = s.connectOrGoOn(ctx, connect)
	}
	if err != nil {
		return nil, s.halt(ctx, err)
	}
	return s.resume(queue)
}

func mayResume(core *delivery.Core) bool { return core.Resume().Action != delivery.Wait }

// awaitDrainer gives the drainer a moment to connect.
func (s *KafkaSender) awaitDrainer(ctx context.Context) error {
	moment, cancel := context.WithTimeout(ctx, firstContact)
	defer cancel()
	_ = s.ledger.await(moment, (*delivery.Core).Connected) // the next call reports what matters
	return cmp.Or(s.ledger.await(ctx, mayResume), ctx.Err())
}

// connectOrGoOn retries until it connects. If the stream can start without Kafka, it tries only once.
func (s *KafkaSender) connectOrGoOn(ctx context.Context, connect func(context.Context) error) error {
	trying, giveUp := context.WithCancel(ctx)
	defer giveUp()
	var cause error
	err := s.Retry(trying, "connecting to Kafka", func(ctx context.Context) error {
		cause = connect(ctx)
		_, refused := errors.AsType[*sinks.RefusedError](cause)
		if cause != nil && !refused && decide(s.ledger, mayResume) {
			giveUp()
		}
		return cause
	})
	if errors.Is(err, context.Canceled) && ctx.Err() == nil {
		s.sink.env.Log.Warn("Kafka is unavailable: starting from the local copy of its checkpoint", "error", cause)
		return nil
	}
	return err
}

func (s *KafkaSender) resume(queue *spool.Queue) (*change.Checkpoint, error) {
	for {
		var step delivery.Step
		s.ledger.update(func(core *delivery.Core) {
			step = core.Resume()
			if step.Action == delivery.Start {
				core.Resumed()
			}
		})
		if step.Action != delivery.Discard {
			return step.From, nil
		}
		s.sink.env.Log.Info("Kafka's checkpoint is past everything in the fallback; emptying the fallback", "dir", s.sink.fallbackDir())
		if err := queue.Clear(); err != nil {
			return nil, fmt.Errorf("emptying the fallback: %w", err)
		}
		s.ledger.update((*delivery.Core).Emptied)
	}
}
