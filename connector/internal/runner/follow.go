package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/backoff"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// follower runs the pipeline on one connection after another. Each connection starts from the
// sinks' checkpoints, exactly as a new process would. So no other state has to stay consistent
// across a reconnect or a failover.
type follower struct {
	*runner
	untilCaughtUp bool
	until         *change.Checkpoint
	onStreaming   func()
	// current indexes the address that is tried first.
	current int
	// streamed is true if the last connection started reading the binlog.
	streamed bool
	// launch is source.start, pinned by the first connection of a stream with no checkpoint.
	launch *source.Start
	// checkedRules limits the check of column rules to the first connection. Otherwise DDL that
	// drops a masked column would stop a later reconnect.
	checkedRules bool
	// prepared is true once the sinks have been given the captured tables.
	prepared bool
}

const (
	firstReconnectWait = 100 * time.Millisecond
	maxReconnectWait   = 5 * time.Second
	// behindPatience is how many heartbeats a replica gets to apply its relay log
	// while the server that the stream was on cannot be reached.
	behindPatience = 30
)

func (f *follower) follow(ctx context.Context) error {
	waits, lostSince := backoff.Doubling{First: firstReconnectWait, Max: maxReconnectWait}, time.Now()
	for {
		lost, refused := f.tryEach(ctx)
		if f.streamed {
			waits.Reset()
			lostSince = time.Now()
		}
		switch {
		case ctx.Err() != nil && !f.streamed:
			return nil
		case f.isFinal(lost, refused, time.Since(lostSince)):
			return refused
		case lost == nil || ctx.Err() != nil:
			return nil
		}
		wait := waits.Next()
		f.observer.lost(problem.Join(lost, refused))
		f.spec.Log.Warn("the source is unavailable", "error", problem.Join(lost, refused), "wait", wait)
		if !backoff.Sleep(ctx, wait/2+rand.N(wait)) {
			return nil
		}
	}
}

// isFinal reports whether a refusal stops the stream. While another source is unavailable,
// the stream waits for that one: without limit, unless the refusal is about the history.
func (f *follower) isFinal(lost, refused error, outage time.Duration) bool {
	if refused == nil {
		return false
	}
	aboutHistory := errors.Is(refused, source.ErrDiverged) || errors.Is(refused, source.ErrPurged)
	return f.streamed || lost == nil || aboutHistory && outage >= behindPatience*f.spec.Source.Heartbeat
}

// tryEach streams from the first address that accepts the stream. It returns outages and other
// errors separately.
func (f *follower) tryEach(ctx context.Context) (lost, refused error) {
	f.streamed = false
	for range f.spec.Addresses {
		address := f.spec.Addresses[f.current]
		err := f.streamFrom(ctx, address)
		switch {
		case f.streamed && mysqlconn.IsLost(err):
			return err, nil
		case f.streamed || err == nil:
			return nil, err
		case mysqlconn.IsLost(err):
			lost = problem.Join(lost, fmt.Errorf("source %s: %w", address, err))
		default:
			refused = problem.Join(refused, fmt.Errorf("source %s: %w", address, err))
		}
		f.current = (f.current + 1) % len(f.spec.Addresses)
	}
	return lost, refused
}

func (f *follower) streamFrom(ctx context.Context, address mysqlconn.Address) error {
	src, err := source.Open(ctx, address, f.spec.Source)
	if err != nil {
		return err
	}
	defer src.Close()
	if err := f.pinLaunch(ctx, src); err != nil {
		return err
	}
	if !f.checkedRules {
		if err := f.spec.Filter.CheckColumnRules(ctx, src, f.sinks.Checkpoints()); err != nil {
			return err
		}
		if err := f.spec.Filter.CheckRowFilters(src, f.sinks.Checkpoints()); err != nil {
			return err
		}
		f.checkedRules = true
	}
	from, err := f.resumePoint(ctx, src)
	if err != nil {
		return err
	}
	if f.untilCaughtUp && (f.until == nil || f.until.Server != src.Describe().Identity) {
		if f.until, err = f.end(ctx, src); err != nil {
			return err
		}
	}
	watermark, err := src.Watermark()
	if err != nil {
		return err
	}
	binlog, from, err := src.Follow(ctx, *from)
	if err != nil {
		return err
	}
	defer binlog.Close()

	f.streamed = true
	if err := f.join(ctx, from); err != nil {
		return err
	}
	if err := f.prepareSinks(ctx, src.Describe(), from); err != nil {
		return err
	}
	config := pipeline.Config{
		Source: binlog, Server: src.Describe(), From: from, Filter: f.spec.Filter, Until: f.until, Clock: f.clock(src),
		Workers: f.spec.Workers, Buffer: f.spec.Buffer, SpillDir: f.spillDir(),
		Watermark: watermark, Pool: f.pool, Log: f.spec.Log, Stats: &f.stats, Overdue: f.reportOverdue,
	}
	for _, sink := range f.sinks.All {
		config.Destinations = append(config.Destinations, pipeline.Destination{Sink: destination{sink, &f.observer}, Held: sink.Held})
	}
	if src.Server != nil {
		copier, err := f.newCopier(src.Server)
		if err != nil {
			return err
		}
		f.copier.Store(copier)
		config.Copier, config.Live, config.Oldest = copier, copier.Live(), oldestNeeded(src.Server, copier)
		if f.spec.Snapshot.ResyncAfterDDL {
			config.OnSilentChange = copier.Resync
		}
		stopVerifying := f.startVerifying(ctx, copier)
		defer stopVerifying()
	}
	f.spec.Log.Info("streaming", "source", address.String(), "position", from.Position, "gtids", from.GTIDs)
	f.observer.streaming(address, src)
	f.onStreaming()
	return pipeline.Run(ctx, config)
}

// pinLaunch runs before anything that may be slow, so that `latest` means the moment of the launch.
func (f *follower) pinLaunch(ctx context.Context, src *source.Source) (err error) {
	if slices.ContainsFunc(f.sinks.All, func(sink *stream.Sink) bool { return sink.Held != nil }) {
		return nil
	}
	start, err := source.ParseStart(f.spec.Start)
	if err != nil {
		return err
	}
	if start, err = src.Pin(ctx, *cmp.Or(f.launch, &start)); err != nil {
		return fmt.Errorf("source.start: %w", err)
	}
	f.launch = &start
	return nil
}

// resumePoint is the earliest of the sinks' checkpoints, or else the configured start.
func (f *follower) resumePoint(ctx context.Context, src *source.Source) (*change.Checkpoint, error) {
	var held []*change.Checkpoint
	for _, sink := range f.sinks.All {
		if sink.Held == nil || len(held) > 0 && held[0] == sink.Held {
			continue
		}
		if err := src.CheckDelivered(ctx, sink.Held); err != nil {
			return nil, err
		}
		held = append(held, sink.Held)
	}
	if len(held) > 0 {
		return source.Earliest(held), nil
	}
	from, err := src.Locate(ctx, *f.launch)
	if err != nil {
		return nil, fmt.Errorf("source.start: %w", err)
	}
	if src.Server != nil {
		f.spec.Filter.WarnOfIdlePatterns(ctx, src.Server, f.spec.Log)
		if err := f.spec.VetSnapshots(ctx, src.Server); err != nil {
			return nil, err
		}
	} else if text := strings.TrimSpace(f.spec.Start); text == "" || strings.EqualFold(text, "latest") {
		f.spec.Log.Warn("source.start is latest, so the stream begins after the last binlog file; " +
			"to send the files' changes, run `millrace position set earliest`, or use start: " +
			"earliest if the only sink is standard output")
	}
	from.Seq = 1
	if f.launch.Snapshot {
		err = f.spec.RestartSnapshot(from, nil)
	}
	return from, err
}

// join gives an initial checkpoint to the sinks that have none, before any change arrives.
func (f *follower) join(ctx context.Context, from *change.Checkpoint) error {
	for _, sink := range f.sinks.All {
		if sink.Held == nil {
			if err := (destination{sink, &f.observer}).Send(ctx, &change.Batch{Checkpoint: from}); err != nil {
				return err
			}
		}
	}
	return nil
}
