// Package connector runs a stream: it wires a source, the pipeline and senders
// together as a Config says. The millrace command is a thin layer over it.
//
// [Run] and [Streams] stream. [Check], [Positions], [Snapshots], [RequestSnapshot]
// and [Verify] work beside a stream that runs, in any process. [PlanMove] moves one
// that is stopped.
package connector

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-multierror"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline"
)

// Reasons for which a stream cannot go on from its checkpoint. Each needs a person's decision.
var (
	// ErrPurged means that the source has removed changes that were not delivered.
	ErrPurged = source.ErrPurged
	// ErrDiverged means that the source's history is not the one that was delivered.
	ErrDiverged = source.ErrDiverged
	// ErrBinlogGap means that a directory of binlog files lacks changes that were not delivered.
	ErrBinlogGap = source.ErrBinlogGap
	// ErrUnloggedReplica means that the source applies changes which its binlog lacks.
	ErrUnloggedReplica = source.ErrUnloggedReplica
)

// RunOptions say how a stream runs, as a Config says what it does.
type RunOptions struct {
	// Log defaults to slog.Default().
	Log *slog.Logger
	// UntilCaughtUp ends the run once all that was committed at its start has
	// reached every destination, and so has any snapshot.
	UntilCaughtUp bool
	// OnSnapshot, if set, replaces the log lines about a snapshot's progress. It is
	// called several times a second, and with nil when the snapshot ends.
	OnSnapshot func(*SnapshotProgress)

	// pool is shared by the streams of [Streams.Run], and may be nil.
	pool *pipeline.Pool
}

// Run streams changes from each sink's checkpoint, and waits out outages of
// either end. Cancelling ctx finishes the batch under way and returns nil.
// Binlog files are streamed to their end.
func Run(ctx context.Context, config Config, options RunOptions) (err error) {
	s, err := newStream(config, options.Log)
	if err != nil {
		return err
	}
	s.pool = options.pool
	ended, err := s.observe()
	if err != nil {
		return together(err, s.stop())
	}
	defer func() { ended(err) }()
	running, cancel := context.WithCancel(ctx)
	defer cancel()
	failure := make(chan error, 1)
	go func() {
		defer close(failure)
		defer s.endWaits()
		select {
		case err := <-s.failures:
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
		err = together(background, err)
	}
	if err = together(err, s.stop()); err == nil && ctx.Err() != nil {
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
		return together(slices.DeleteFunc(slices.Clone(joined.Errors), isCancellation)...)
	}
	return nil
}

func isCancellation(err error) bool { return errors.Is(err, context.Canceled) }

// reportOverdue shows an error that the pipeline cannot return yet, and releases the
// encoders that wait on sinks.Env.Stopping alone.
func (s *stream) reportOverdue(err error) {
	if mysqlconn.IsLost(err) {
		return
	}
	s.recordStop(err)
	s.endWaits()
	s.observer.lost(err)
	s.log.Error("the stream cannot go on, and ends once the earlier transactions are delivered", "error", err)
}

// logStop tells a run that was stopped from one that caught up, as neither has an error.
func (s *stream) logStop(options RunOptions) {
	if options.UntilCaughtUp {
		s.log.Warn("stopped, perhaps before it had caught up")
	} else {
		s.log.Info("stopped")
	}
}

func (s *stream) run(ctx context.Context, options RunOptions) error {
	if err := s.startWhole(ctx); err != nil {
		return err
	}
	reporting, stopReporting := context.WithCancel(ctx)
	var reporter sync.WaitGroup
	reporter.Go(func() { s.reportSnapshots(reporting, options.OnSnapshot) })
	defer reporter.Wait()
	defer stopReporting()

	f := follower{stream: s, untilCaughtUp: options.UntilCaughtUp}
	err := f.follow(ctx)
	s.recordStop(err)
	if _, sinkFailed := errors.AsType[*sinkError](err); sinkFailed || ctx.Err() != nil {
		return err
	}
	// What waits in a fallback is delivered even if the source has stopped the stream.
	notice := time.AfterFunc(time.Second, func() {
		if err != nil {
			s.observer.lost(err)
			s.log.Error("the stream cannot go on, and ends once its fallback is delivered", "error", err)
		}
	})
	defer notice.Stop()
	if flushErr := s.flush(ctx); err != nil || flushErr != nil {
		return cmp.Or(err, flushErr)
	}
	s.log.Info("caught up", "position", s.sinks[0].held.Position)
	return nil
}
