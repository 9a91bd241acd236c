package kafka

import (
	"context"
	"time"

	"github.com/millrace-cdc/millrace/sinks"
)

// inspectPatience is long enough for the marker of a commit that has returned.
const inspectPatience = time.Second

// Inspect implements sinks.Inspector. It fences nobody, creates nothing and takes
// no lock. If Kafka fails to answer, Fallback is filled in all the same.
func (s *KafkaSender) Inspect(ctx context.Context) (progress sinks.Progress, err error) {
	l, err := s.sink.open()
	if err != nil {
		return progress, err
	}
	defer l.close()
	err = l.watch(ctx, func() error {
		log, err := l.openStateLog(false)
		if err != nil || log == nil {
			return err
		}
		if err := log.catchUp(min(inspectPatience, l.SendTimeout/2)); err != nil {
			return err
		}
		state, err := log.decode()
		if err == nil {
			progress.Checkpoint, progress.Offsets = state.checkpoint, byTopic(state.offsets, state.offsets)
		}
		return err
	})
	return progress, err
}
