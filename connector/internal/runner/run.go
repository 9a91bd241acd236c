// Package runner runs one stream. It follows the source and reconnects, waits during a pause, and
// restarts the stream after a failure.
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

	"github.com/millrace-cdc/millrace/connector/internal/monitor"
	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/orphan"
	"github.com/millrace-cdc/millrace/connector/internal/pause"
	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/pipeline"
)

// Options say how a stream runs; its Spec says what it does.
type Options struct {
	// UntilCaughtUp ends the run once everything committed before its start is delivered.
	UntilCaughtUp bool
	// OnSnapshot, if set, replaces the log lines about a snapshot's progress.
	OnSnapshot func(*snapshot.Status)
	// Pool, if set, is called at each start. Its result may be shared with other streams, or nil.
	Pool func() *pipeline.Pool
	// Restart, if set, is called after each failure. It reports whether to restart after roughly
	// the given wait.
	Restart func(failure error, wait time.Duration) bool
	// OnPhase may be nil.
	OnPhase func(Phase)
}

// runner is a running stream.
type runner struct {
	spec      *stream.Spec
	sinks     *stream.Sinks
	pool      *pipeline.Pool
	copier    atomic.Pointer[snapshot.Copier]
	verifying atomic.Pointer[monitor.VerifyStatus]
	stats     pipeline.Stats
	observer  observer
}

// runOnce streams until ctx ends, which is not an error. On a pause it calls onPause, which ends
// ctx.
func runOnce(ctx context.Context, spec *stream.Spec, options Options, onPause func()) (err error) {
	sinks, err := stream.NewSinks(spec)
	if err != nil {
		return err
	}
	s := &runner{spec: spec, sinks: sinks}
	if options.Pool != nil {
		s.pool = options.Pool()
	}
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

	var watcher sync.WaitGroup
	watcher.Go(func() { s.watchForPause(running, onPause) })

	err = s.run(running, options, onPause)
	if running.Err() != nil {
		err = withoutCancellation(err)
	}
	cancel()
	watcher.Wait()
	if background := <-failure; background != nil && (err == nil || !errors.Is(err, errors.Unwrap(background))) {
		err = problem.Join(background, err)
	}
	err = problem.Join(err, s.sinks.Stop())
	if err == nil && ctx.Err() != nil && !errors.Is(context.Cause(ctx), ErrPaused) {
		s.logStop(options)
	}
	return err
}

// withoutCancellation removes from err the parts that only report a cancelled context. Testing the
// whole with errors.Is would drop the other parts too.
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

// reportOverdue reports an error that the pipeline cannot return yet, and releases the encoders
// that wait only on sinks.Env.Stopping.
func (s *runner) reportOverdue(err error) {
	if mysqlconn.IsLost(err) {
		return
	}
	s.spec.RecordStop(err)
	s.sinks.EndWaits()
	s.observer.lost(err)
	s.spec.Log.Error("the stream cannot continue; it will stop once the earlier transactions are delivered", "error", err)
}

// logStop distinguishes a run that was stopped from one that caught up, because neither returns an
// error.
func (s *runner) logStop(options Options) {
	if options.UntilCaughtUp {
		s.spec.Log.Warn("stopped, possibly before catching up")
	} else {
		s.spec.Log.Info("stopped")
	}
}

func (s *runner) run(ctx context.Context, options Options, onPause func()) error {
	if err := orphan.StartSinks(ctx, s.sinks); err != nil {
		return err
	}
	if pause.Read(s.sinks).Paused() { // check before reading the source, without waiting for the watcher's next poll
		onPause()
		return nil
	}
	reporting, stopReporting := context.WithCancel(ctx)
	var reporter sync.WaitGroup
	reporter.Go(func() { s.reportSnapshots(reporting, options.OnSnapshot) })
	defer reporter.Wait()
	defer stopReporting()

	f := follower{runner: s, untilCaughtUp: options.UntilCaughtUp, onStreaming: func() { options.enter(Streaming) }}
	err := f.follow(ctx)
	s.spec.RecordStop(err)
	if _, sinkFailed := errors.AsType[*stream.SinkError](err); sinkFailed || ctx.Err() != nil {
		return err
	}
	// Changes in a fallback are delivered even if a source error has stopped the stream.
	notice := time.AfterFunc(time.Second, func() {
		if err != nil {
			s.observer.lost(err)
			s.spec.Log.Error("the stream cannot continue; it will stop once its fallback is delivered", "error", err)
		}
	})
	defer notice.Stop()
	if flushErr := s.sinks.Flush(ctx); err != nil || flushErr != nil {
		return cmp.Or(err, flushErr)
	}
	s.spec.Log.Info("caught up", "position", s.sinks.All[0].Held.Position)
	return nil
}
