package pause

import (
	"context"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/pipeline/backoff"
	"github.com/millrace-cdc/millrace/sinks"
)

const (
	// PollInterval is how often it is worth calling Read.
	PollInterval = 250 * time.Millisecond
	// inspectInterval is how often a watch reads all of the state again. That detects a moved
	// checkpoint and a rebuilt state topic.
	inspectInterval = 30 * time.Second
	// retryInterval is the wait after a failure. It is also the reread interval for a mailbox that
	// is not a follower.
	retryInterval = 2 * time.Second
)

// follower is a mailbox that can keep its requests up to date without being started.
type follower interface{ FollowRequests() }

// View is the state of a stream that this process does not run.
type View struct {
	State
	// Progress is parallel to the stream's sinks, and up to inspectInterval old.
	Progress []sinks.Progress
	// Err says why the state cannot be read. Then the other fields are zero.
	Err error

	sinks *stream.Sinks
}

// Watch calls done with the state several times a second, until done returns true or ctx ends. It
// returns true in the first case. It does not disturb a process that runs the stream.
func Watch(ctx context.Context, spec *stream.Spec, done func(View) bool) bool {
	for ctx.Err() == nil {
		finished, err := stream.WithSinks(spec, func(s *stream.Sinks) (bool, error) { return watchOnce(ctx, s, done) })
		switch {
		case finished:
			return true
		case err == nil || ctx.Err() != nil:
		case done(View{Err: err}):
			return true
		default:
			backoff.Sleep(ctx, retryInterval)
		}
	}
	return false
}

func watchOnce(ctx context.Context, s *stream.Sinks, done func(View) bool) (finished bool, err error) {
	progress, err := s.Inspect(ctx)
	if err != nil {
		return false, err
	}
	term := inspectInterval
	for _, sink := range s.All {
		switch mailbox := sink.Sender.(type) {
		case follower:
			mailbox.FollowRequests()
		case sinks.Mailbox:
			term = retryInterval
		}
	}
	for began := time.Now(); ctx.Err() == nil && time.Since(began) < term; backoff.Sleep(ctx, PollInterval) {
		if done(View{State: Read(s), Progress: progress, sinks: s}) {
			return true, nil
		}
	}
	return false, nil
}
