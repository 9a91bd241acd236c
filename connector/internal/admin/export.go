package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-cdc/millrace/connector/internal/check"
	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

const catchUpAdvice = "run `millrace run --until caught-up`, and export again"

// ExportPosition returns a checkpoint from which another connector can resume, given only a binlog
// position and the current table definitions. The sink name may be empty if all sinks are at the
// same position.
func ExportPosition(ctx context.Context, spec *stream.Spec, sink string) (*change.Checkpoint, error) {
	progress, err := stream.WithSinks(spec, func(s *stream.Sinks) ([]SinkProgress, error) {
		return inspect(ctx, &stream.Sinks{All: slices.DeleteFunc(slices.Clone(s.All), func(candidate *stream.Sink) bool {
			_, prints := candidate.Config.(*stream.StdoutConfig)
			return prints || sink != "" && candidate.Name() != sink
		})})
	})
	switch {
	case err != nil:
		return nil, err
	case len(progress) == 0 && sink != "":
		return nil, &problem.ConfigError{Key: "sinks", Err: fmt.Errorf("no sink that keeps a checkpoint is named %q", sink)}
	case len(progress) == 0:
		return nil, &problem.ConfigError{Key: "sinks", Err: errors.New("standard output keeps no checkpoint: name the stream's Kafka sink")}
	}
	at := progress[0].Checkpoint
	for _, p := range progress {
		if err := checkSettled(p); err != nil {
			return nil, fmt.Errorf("sink %s: %w", p.Name, err)
		}
		if !at.Reached(p.Checkpoint) || !p.Checkpoint.Reached(at) {
			return nil, fmt.Errorf("sinks %s and %s are at different positions: stop the stream, "+
				"and choose one with --sink", progress[0].Name, p.Name)
		}
	}
	return at, checkContinues(ctx, spec, at)
}

// checkSettled fails if a sink has pending work that a binlog position cannot express.
func checkSettled(p SinkProgress) error {
	at := p.Checkpoint
	switch {
	case p.Fallback != nil:
		return errors.New("its fallback holds changes that are not in Kafka yet: " + catchUpAdvice)
	case at == nil:
		return errors.New("it has no checkpoint yet")
	case at.Partial != nil:
		return fmt.Errorf("it has only part of the transaction at %s: %s", at.Partial.Position, catchUpAdvice)
	case len(at.Prepared) > 0:
		return fmt.Errorf("the XA transaction prepared at %s has not committed or rolled back, "+
			"so its rows would be lost: once it has ended, %s",
			at.Prepared[0].Position, catchUpAdvice)
	}
	state, err := snapshot.ParseState(at.Snapshot)
	if err == nil && state.Busy() {
		err = errors.New("a snapshot is unfinished, so rows are missing: " + catchUpAdvice)
	}
	return err
}

// checkContinues fails unless the source has the whole binlog after a checkpoint, and the current
// table definitions apply to all of it.
func checkContinues(ctx context.Context, spec *stream.Spec, at *change.Checkpoint) error {
	src, err := spec.OpenAny(ctx)
	if err != nil {
		return err
	}
	defer src.Close()
	if server := src.Describe().Identity; src.Server == nil || at.Server != server {
		return fmt.Errorf("%s is a position on server %s, but the source is %s: "+
			"point the stream at the server that the other connector will read, %s",
			at.Position, at.Server, server, catchUpAdvice)
	}
	if err := src.CheckDelivered(ctx, at); err != nil {
		return err
	}
	changed, err := src.ChangedSince(ctx, at, spec.Filter)
	if err == nil && len(changed) > 0 {
		err = fmt.Errorf("DDL on %s follows %s, so the current table definitions would misread the rows before it: %s",
			check.ListTables(changed), at.Position, catchUpAdvice)
	}
	return err
}
