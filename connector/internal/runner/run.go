// Package runner runs one stream: it follows the source, and reconnects.
package runner

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-multierror"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/orphan"
	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/pipeline"
)

// Options say how a stream runs, as its Spec says what it does.
type Options struct {
	// UntilCaughtUp ends the run once all that was committed at its start is delivered.
	UntilCaughtUp bool
	// OnSnapshot, if set, replaces the log lines about a snapshot's progress.
	OnSnapshot func(*snapshot.Status)
	// Pool may be shared with other streams, or nil.
	Pool *pipeline.Pool
}

// runner is a stream that runs.
type runner struct {
	spec     *stream.Spec
	sinks    *stream.Sinks
	pool     *pipeline.Pool
	copier   atomic.Pointer[snapshot.Copier]
	stats    pipeline.Stats
	observer observer
}

// Run streams from each sink's checkpoint until ctx ends, which is no error.
func Run(ctx context.Context, spec *stream.Spec, options Options) (err error) {
	sinks, err := stream.NewSinks(spec)
	if err != nil {
		return err
	}
	s := &runner{spec: spec, sinks: sinks, pool: options.Pool}
	ended, err := s.observe()
	if err != nil {
		return problem.Join(err, s.sinks.Stop())
	}
	defer func() { ended(err) }()
	running, cancel := context.WithCancel(ctx)
	defer cancel()
	failure := make(chan error, 1)
	go func() {
		defer close(failure)
		defer s.sinks.EndWaits()
		select {
		case err := <-s.sinks.Failures:
			failure <- err
			cancel()
		case <-running.Done():
		}
	}()

	err = s.run(running, options)
	if running.Err() != nil {
		err = withoutCancellation(err)
	}
	cancel()
	if background := <-failure; background != nil && (err == nil || !errors.Is(err, errors.Unwrap(background))) {
		err = problem.Join(background, err)
	}
	if err = problem.Join(err, s.sinks.Stop()); err == nil && ctx.Err() != nil {
		s.logStop(options)
	}
	return err
}

// withoutCancellation returns what is left of err once the parts that only report a
// cancelled context are removed. Asking errors.Is would drop the others with them.
func withoutCancellation(err error) error {
	if !isCancellation(err) {
		return err
	}
	if joined, ok := errors.AsType[*multierror.Error](err); ok {
		return problem.Join(slices.DeleteFunc(slices.Clone(joined.Errors), isCancellation)...)
	}
	return nil
}

func isCancellation(err error) bool { return errors.Is(err, context.Canceled) }

// reportOverdue shows an error that the pipeline cannot return yet, and releases the
// encoders that wait on sinks.Env.Stopping alone.
func (s *runner) reportOverdue(err error) {
	if mysqlconn.IsLost(err) {
		return
	}
	s.spec.RecordStop(err)
	s.sinks.EndWaits()
	s.observer.lost(err)
	s.spec.Log.Error("the stream cannot go on, and ends once the earlier transactions are delivered", "error", err)
}

// logStop tells a run that was stopped from one that caught up, as neither has an error.
func (s *runner) logStop(options Options) {
	if options.UntilCaughtUp {
		s.spec.Log.Warn("stopped, perhaps before it had caught up")
	} else {
		s.spec.Log.Info("stopped")
	}
}

func (s *runner) run(ctx context.Context, options Options) error {
	if err := orphan.StartSinks(ctx, s.sinks); err != nil {
		return err
	}
	reporting, stopReporting := context.WithCancel(ctx)
	var reporter sync.WaitGroup
	reporter.Go(func() { s.reportSnapshots(reporting, options.OnSnapshot) })
	defer reporter.Wait()
	defer stopReporting()

	f := follower{runner: s, untilCaughtUp: options.UntilCaughtUp}
	err := f.follow(ctx)
	s.spec.RecordStop(err)
	if _, sinkFailed := errors.AsType[*stream.SinkError](err); sinkFailed || ctx.Err() != nil {
		return err
	}
	// What waits in a fallback is delivered even if the source has stopped the stream.
	notice := time.AfterFunc(time.Second, func() {
		if err != nil {
			s.observer.lost(err)
			s.spec.Log.Error("the stream cannot go on, and ends once its fallback is delivered", "error", err)
		}
	})
	defer notice.Stop()
	if flushErr := s.sinks.Flush(ctx); err != nil || flushErr != nil {
		return cmp.Or(err, flushErr)
	}
	s.spec.Log.Info("caught up", "position", s.sinks.All[0].Held.Position)
	return nil
}
