package connector

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// follower runs the pipeline on one connection after another. Each starts from
// the sinks' checkpoints, exactly as a new process would, so there is no other
// state to keep right across a reconnect or a failover.
type follower struct {
	*stream
	untilCaughtUp bool
	until         *change.Checkpoint
	// current indexes the address that is tried first.
	current int
	// streamed says that the last connection got as far as the binlog.
	streamed bool
	// launch is source.start, pinned by the first connection of a stream with no checkpoint.
	launch *source.Start
	// checkedRules keeps DDL that drops a masked column from stopping a later reconnect.
	checkedRules bool
}

const (
	firstReconnectWait = 100 * time.Millisecond
	maxReconnectWait   = 5 * time.Second
	// behindPatience is how many heartbeats a replica gets to apply its relay log
	// while the server that the stream was on cannot be reached.
	behindPatience = 30
)

func (f *follower) follow(ctx context.Context) error {
	wait, lostSince := firstReconnectWait, time.Now()
	for {
		lost, refused := f.tryEach(ctx)
		if f.streamed {
			wait, lostSince = firstReconnectWait, time.Now()
		}
		// While one address is away, another's refusal need not be the last word.
		patient := !errors.Is(refused, ErrDiverged) && !errors.Is(refused, ErrPurged) ||
			time.Since(lostSince) < behindPatience*f.options.Heartbeat
		switch {
		case ctx.Err() != nil && !f.streamed:
			return nil
		case refused != nil && (f.streamed || lost == nil || !patient):
			return refused
		case lost == nil || ctx.Err() != nil:
			return nil
		}
		f.observer.lost(together(lost, refused))
		f.log.Warn("the source is away", "error", together(lost, refused), "wait", wait)
		select {
		case <-time.After(wait/2 + rand.N(wait)):
		case <-ctx.Done():
			return nil
		}
		wait = min(2*wait, maxReconnectWait)
	}
}

// tryEach streams from the first address that will have it. It tells the errors
// that are outages from the others.
func (f *follower) tryEach(ctx context.Context) (lost, refused error) {
	f.streamed = false
	for range f.addresses {
		address := f.addresses[f.current]
		err := f.streamFrom(ctx, address)
		switch {
		case f.streamed && source.IsLost(err):
			return err, nil
		case f.streamed || err == nil:
			return nil, err
		case source.IsLost(err):
			lost = together(lost, fmt.Errorf("source %s: %w", address, err))
		default:
			refused = together(refused, fmt.Errorf("source %s: %w", address, err))
		}
		f.current = (f.current + 1) % len(f.addresses)
	}
	return lost, refused
}

func (f *follower) streamFrom(ctx context.Context, address source.Address) error {
	src, err := source.Open(ctx, address, f.options)
	if err != nil {
		return err
	}
	defer src.Close()
	if err := f.pinLaunch(ctx, src); err != nil {
		return err
	}
	if !f.checkedRules {
		if err := f.filter.checkColumnRules(ctx, src, f.heldCheckpoints()); err != nil {
			return err
		}
		f.checkedRules = true
	}
	from, err := f.resumePoint(ctx, src)
	if err != nil {
		return err
	}
	if f.untilCaughtUp && (f.until == nil || f.until.Server != src.Describe().Identity) {
		if f.until, err = src.End(); err != nil {
			return err
		}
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
	config := pipeline.Config{
		Source: binlog, Server: src.Describe(), From: from, Filter: f.filter, Until: f.until,
		Workers: f.config.Pipeline.Workers, Buffer: int64(f.config.Pipeline.Buffer), SpillDir: f.spillDir(),
		Pool: f.pool, Log: f.log, Stats: &f.stats, Overdue: f.reportOverdue,
	}
	for _, sink := range f.sinks {
		config.Destinations = append(config.Destinations, pipeline.Destination{Sink: sink, Held: sink.held})
	}
	if src.Server != nil {
		copier, err := f.newCopier(src.Server)
		if err != nil {
			return err
		}
		f.copier.Store(copier)
		config.Copier, config.Live = copier, copier.Live()
	}
	f.log.Info("streaming", "source", address.String(), "position", from.Position, "gtids", from.GTIDs)
	f.observer.streaming(address, src)
	return pipeline.Run(ctx, config)
}

// pinLaunch comes before all that may be slow, so that `latest` is the moment of the launch.
func (f *follower) pinLaunch(ctx context.Context, src *source.Source) (err error) {
	if slices.ContainsFunc(f.sinks, func(sink *sink) bool { return sink.held != nil }) {
		return nil
	}
	start, err := source.ParseStart(f.config.Source.Start)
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
	for _, sink := range f.sinks {
		if sink.held == nil || len(held) > 0 && held[0] == sink.held {
			continue
		}
		if err := src.CheckDelivered(ctx, sink.held); err != nil {
			return nil, err
		}
		held = append(held, sink.held)
	}
	if len(held) > 0 {
		return earliest(held), nil
	}
	from, err := src.Locate(ctx, *f.launch)
	if err != nil {
		return nil, fmt.Errorf("source.start: %w", err)
	}
	if src.Server != nil {
		f.warnOfIdlePatterns(ctx, src.Server)
	} else if text := strings.TrimSpace(f.config.Source.Start); text == "" || strings.EqualFold(text, "latest") {
		f.log.Warn("source.start is latest, so the stream begins after the last of the binlog files: " +
			"to send their changes, run `millrace position set earliest`, or with only standard output start at earliest")
	}
	if from.Seq = 1; f.launch.Snapshot {
		err = f.restartSnapshot(from, nil)
	}
	return from, err
}

// join gives the sinks that have no checkpoint their first, before any change arrives.
func (f *follower) join(ctx context.Context, from *change.Checkpoint) error {
	for _, sink := range f.sinks {
		if sink.held == nil {
			if err := sink.Send(ctx, &change.Batch{Checkpoint: from}); err != nil {
				return err
			}
		}
	}
	return nil
}

// earliest returns a checkpoint that all of the given ones have reached, with a
// Seq that none has passed.
func earliest(checkpoints []*change.Checkpoint) *change.Checkpoint {
	first := checkpoints[0]
	for _, other := range checkpoints[1:] {
		if behind, ahead := !other.Reached(first), !first.Reached(other); behind && !ahead || behind == ahead && other.Seq < first.Seq {
			first = other
		}
	}
	common := *first
	for _, other := range checkpoints {
		common.Seq = max(common.Seq, other.Seq)
		if !other.Reached(&common) { // two servers committed in different orders
			common.GTIDs, common.Partial = common.GTIDs.Intersection(other.GTIDs), nil
		}
	}
	return &common
}
