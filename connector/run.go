// Package connector runs a stream: it wires a source, the pipeline and senders together as a Config
// says. The millrace command is a thin layer over it.
//
// [Run] and [Streams] stream. [Check], [Positions], [Snapshots], [RequestSnapshot] and [Verify] may
// be called from any process while the stream runs. [PlanMove] moves one that is stopped, or that
// [Pause] has stopped.
//
// A Config that has shards stands for several streams. Run, Check, Positions, Verify and the
// snapshot functions take it whole. The others fail with [ErrSharded], and take one of the streams
// that [Config.Split] returns.
package connector

import (
	"context"
	"log/slog"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/runner"
	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// RunOptions say how a stream runs; its Config says what it does.
type RunOptions struct {
	// Log defaults to slog.Default().
	Log *slog.Logger
	// UntilCaughtUp ends the run once everything committed before its start has reached every
	// destination, and any snapshot has finished.
	UntilCaughtUp bool
	// OnSnapshot, if set, replaces the log lines about a snapshot's progress. It is
	// called several times a second, and with nil when the snapshot ends.
	OnSnapshot func(*SnapshotProgress)
	// Reload, if set, lets [Streams.Run] change its streams while it runs.
	Reload *Reload
}

// SnapshotProgress describes a stream's running snapshot.
type SnapshotProgress struct {
	Table change.TableName
	// Rows is the number of the table's rows copied so far. Estimate is the server's estimate of
	// the total.
	Rows, Estimate uint64
	RowsPerSecond  float64
	// TablesLeft includes Table.
	TablesLeft int
	// Waits, if set, says why Table cannot be copied yet. Then there is no rate.
	Waits string
}

// TimeLeft estimates how long the table will take, or is 0 if that is not known.
func (p SnapshotProgress) TimeLeft() time.Duration { return runner.TimeLeft(snapshot.Status(p)) }

// Run streams changes from each sink's checkpoint, and retries through outages of the source and
// the sinks. Cancelling ctx finishes the current batch and returns nil. Binlog files are streamed
// to their end. A stream that is paused waits for [Resume]. Shards run as [Streams] do.
func Run(ctx context.Context, config Config, options RunOptions) error {
	if config.Shards != nil {
		return (&Streams{Configs: []Config{config}}).Run(ctx, options)
	}
	spec, err := config.spec(options.Log)
	if err != nil {
		return err
	}
	return runner.Run(ctx, spec, options.forRunner())
}

func (o RunOptions) forRunner() runner.Options {
	how := runner.Options{UntilCaughtUp: o.UntilCaughtUp}
	if o.OnSnapshot != nil {
		how.OnSnapshot = func(status *snapshot.Status) { o.OnSnapshot((*SnapshotProgress)(status)) }
	}
	return how
}
