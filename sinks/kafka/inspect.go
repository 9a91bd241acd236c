package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/internal/segment"
)

// markerPatience is long enough for the marker of a commit that has returned.
func (s *sink) markerPatience() time.Duration { return min(time.Second, s.SendTimeout/2) }

// Inspect implements sinks.Inspector. It fences nobody, creates nothing and takes
// no lock. If Kafka fails to answer, Fallback is filled in all the same.
func (s *KafkaSender) Inspect(ctx context.Context) (progress sinks.Progress, err error) {
	switch summary, err := segment.Summarize(s.sink.fallbackDir()); {
	case err == nil:
		progress.Fallback = summary.Checkpoint
	case !errors.Is(err, segment.ErrNoDump):
		return progress, fmt.Errorf("reading the fallback: %w", err)
	}
	err = s.sink.once(ctx, func(l *link) error {
		log, err := l.openStateLog(false)
		if err != nil || log == nil {
			return err
		}
		if err := log.catchUp(l.markerPatience()); err != nil {
			return err
		}
		if err := log.addLateRequests(); err != nil {
			return err
		}
		s.mailbox.adopt(log.requests, log.next)
		state, err := log.decode()
		if err == nil {
			progress.Checkpoint, progress.Offsets = state.checkpoint, byTopic(state.offsets, state.offsets)
		}
		return err
	})
	return progress, err
}
