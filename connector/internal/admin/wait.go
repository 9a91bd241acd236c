package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/pipeline/backoff"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka"
)

// WaitOptions are those of connector.WaitOptions.
type WaitOptions struct {
	GTIDs change.GTIDSet
	Sink  string
	Cut   bool
}

const (
	firstPause, longestPause = 20 * time.Millisecond, 500 * time.Millisecond
	// quietWait is the interval between log lines during a wait.
	quietWait = 5 * time.Second
)

// Wait returns once each Kafka sink has committed what the options ask for. If ctx ends first, the
// error says what was still missing.
func Wait(ctx context.Context, spec *stream.Spec, options WaitOptions) (err error) {
	s, err := stream.NewSinks(spec)
	if err != nil {
		return err
	}
	defer func() { err = problem.Join(err, s.Stop()) }()
	found, err := kafkaSinks(s, options.Sink, options.Cut)
	if err != nil {
		return err
	}
	w := &waiter{WaitOptions: options, spec: spec, ends: map[string]*change.Checkpoint{}}
	if options.GTIDs.IsZero() {
		if err := w.readEnds(ctx); len(w.ends) == 0 {
			return err
		}
	}
	for _, sink := range found {
		w.inspect = inspectWithRequests(s, sink.Sink)
		err := w.await(ctx, sink, w.look)
		if err == nil && options.Cut {
			err = w.await(ctx, sink, w.lookAtCut)
		}
		if err != nil {
			return sink.explainRead(err)
		}
	}
	return nil
}

type waiter struct {
	WaitOptions
	spec *stream.Spec
	// ends holds, for each server, the binlog end as first read. The stream may fail over during
	// the wait.
	ends map[string]*change.Checkpoint
	// inspect is for the sink that is being waited for.
	inspect func(context.Context) (sinks.Progress, map[string][]byte, error)
	// reached is the progress that last satisfied look.
	reached sinks.Progress
}

func (w *waiter) readEnds(ctx context.Context) (errs error) {
	for _, address := range w.spec.Addresses {
		end, err := readEnd(ctx, address, w.spec.Source)
		if err != nil {
			errs = problem.Join(errs, fmt.Errorf("source %s: %w", address, err))
		} else if w.ends[end.Server] == nil {
			w.ends[end.Server] = end
		}
	}
	return errs
}

func readEnd(ctx context.Context, address mysqlconn.Address, options source.Options) (*change.Checkpoint, error) {
	src, err := source.Open(ctx, address, options)
	if err != nil {
		return nil, err
	}
	defer src.Close()
	return src.End()
}

func (w *waiter) await(ctx context.Context, sink kafkaSink, look func(context.Context, kafkaSink) (lacks string, err error)) error {
	var lacks string
	pauses, told := backoff.Doubling{First: firstPause, Max: longestPause}, time.Now()
	for {
		switch now, err := look(ctx, sink); {
		case err == nil && now == "":
			return nil
		case ctx.Err() != nil:
			return fmt.Errorf("%w: %s", context.Cause(ctx), cmp.Or(lacks, "Kafka has not answered"))
		case err == nil:
			lacks = now
		case sinks.IsFatal(err), errors.Is(err, kerr.TopicAuthorizationFailed), errors.Is(err, kerr.SaslAuthenticationFailed):
			return err
		default: // the stream survives an outage, so the wait does too
			lacks = err.Error()
		}
		if time.Since(told) > quietWait {
			told = time.Now()
			w.spec.Log.Info("waiting for the stream", "sender", sink.Name(), "because", lacks)
		}
		backoff.Sleep(ctx, pauses.Next())
	}
}

// look describes what the sink still lacks, or returns "".
func (w *waiter) look(ctx context.Context, _ kafkaSink) (lacks string, err error) {
	progress, requests, err := w.inspect(ctx)
	if err != nil {
		return "", err
	}
	at := progress.Checkpoint
	if at == nil {
		return fmt.Sprintf("no stream named %q has delivered to the sink", w.spec.Name), nil
	}
	goal, err := w.goal(ctx, at)
	if err != nil {
		return "", err
	}
	if !at.Reached(goal) {
		lacks = fmt.Sprintf("the sink is at %s and has not reached %s", source.DescribeCheckpoint(at), describeGoal(goal))
		if progress.Fallback != nil {
			lacks += ", and changes wait in its fallback"
		}
		return lacks, nil
	}
	// Until a table's initial snapshot is done, its topic lacks committed rows.
	state, err := snapshot.ParseState(at.Snapshot)
	if err != nil {
		return "", sinks.Fatal(err)
	}
	if slices.ContainsFunc(state.Jobs, func(job snapshot.Job) bool { return job.First }) {
		return "the initial snapshot is still running", nil
	}
	if state.Resyncing() || state.AwaitsSweep(requests) {
		return "a table is being resynced or repaired", nil
	}
	w.reached = progress
	return "", nil
}

// goal returns the checkpoint that a sink must reach on the server that it follows.
func (w *waiter) goal(ctx context.Context, at *change.Checkpoint) (*change.Checkpoint, error) {
	if !w.GTIDs.IsZero() {
		if at.GTIDs.IsZero() {
			return nil, sinks.Fatal(errors.New("its checkpoint has no GTIDs: omit the GTID set to wait for everything " +
				"committed so far"))
		}
		return &change.Checkpoint{GTIDs: w.GTIDs}, nil
	}
	var err error
	if w.ends[at.Server] == nil {
		err = w.readEnds(ctx)
	}
	if w.ends[at.Server] == nil {
		return nil, problem.Join(errors.New("the stream reads a server that is not among those that answer"), err)
	}
	// Only the position is reliable: MySQL adds a GTID to gtid_executed after the commit becomes
	// visible.
	return &change.Checkpoint{Position: w.ends[at.Server].Position}, nil
}

func describeGoal(goal *change.Checkpoint) string {
	return cmp.Or(goal.GTIDs.String(), goal.Position.String())
}

// lookAtCut is like look, but waits for the newest cut to include w.reached.
func (w *waiter) lookAtCut(ctx context.Context, sink kafkaSink) (lacks string, err error) {
	const behind = "the changes are in Kafka, but no cut follows them yet"
	cut, err := sink.reader.Cut(ctx, time.Time{})
	if errors.Is(err, kafka.ErrNoCut) {
		return behind, nil
	} else if err != nil {
		return "", err
	}
	gtids, err := change.ParseGTIDSet(cut.GTIDs)
	if err != nil {
		return "", sinks.Fatal(err)
	}
	at := &change.Checkpoint{Position: change.Position{File: cut.File, Offset: cut.Pos}, GTIDs: gtids}
	if !at.Reached(w.reached.Checkpoint) {
		return behind, nil
	}
	for topic, offsets := range w.reached.Offsets { // snapshot rows do not advance the binlog position
		for number, offset := range offsets {
			if cut.Offsets[topic][number] < offset {
				return behind, nil
			}
		}
	}
	return "", nil
}
