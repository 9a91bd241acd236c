package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/internal/segment"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
)

// Inspect implements sinks.Inspector. It fences no producer, creates nothing and takes
// no lock. It fills in Fallback even if Kafka is unavailable.
func (s *KafkaSender) Inspect(ctx context.Context) (progress sinks.Progress, err error) {
	switch summary, err := segment.Summarize(s.sink.fallbackDir()); {
	case err == nil:
		progress.Fallback = summary.Checkpoint
	case !errors.Is(err, segment.ErrNoDump):
		return progress, fmt.Errorf("reading the fallback: %w", err)
	}
	err = s.sink.brokers.Once(ctx, func(l *broker.Link) error {
		log, state, err := s.sink.state.Read(l)
		if err != nil || log == nil {
			return err
		}
		if err := log.AddLateRequests(); err != nil {
			return err
		}
		s.mailbox.Adopt(log)
		progress.Checkpoint, progress.Offsets = state.Checkpoint(), state.Offsets()
		return nil
	})
	return progress, err
}

// Post implements sinks.Mailbox. It makes one attempt, and creates the state topic
// if the stream has never run.
func (s *KafkaSender) Post(ctx context.Context, id string, body []byte) error {
	return s.mailbox.Post(ctx, id, body)
}

// FollowRequests keeps Requests up to date until Stop, for a sender that has been
// inspected and will not be started.
func (s *KafkaSender) FollowRequests() { s.mailbox.Start() }

// Requests implements sinks.Mailbox. After Start the result is about a second old.
func (s *KafkaSender) Requests() map[string][]byte { return s.mailbox.Requests() }
