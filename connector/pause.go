package connector

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/admin"
	"github.com/millrace-cdc/millrace/connector/internal/runner"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
)

var (
	// ErrPaused ends a run with UntilCaughtUp whose stream is paused.
	ErrPaused = runner.ErrPaused
	// ErrUnconfirmed means that the pause is stored, but no process has confirmed that it stopped
	// the stream.
	ErrUnconfirmed = admin.ErrUnconfirmed
)

// Pause stores a pause in the stream's state, which applies until [Resume]. A process that runs the
// stream stops it within moments, and no process starts it meanwhile. With source.semi_sync,
// commits on the source then wait as they do for a stream that is down.
func Pause(ctx context.Context, config Config) error {
	spec, err := config.spec(quiet)
	if err != nil {
		return err
	}
	return admin.Pause(ctx, spec)
}

// Standstill is a process's confirmation that a paused stream has stopped.
type Standstill struct {
	Host string
	// Fallbacks names the sinks with changes that wait on that host's disk.
	Fallbacks []string
}

// AwaitPause returns once the stream has stopped after [Pause]. Operations that need a stopped
// stream, such as [MovePlan.Apply], then work while its process is still up.
func AwaitPause(ctx context.Context, config Config, patience time.Duration) (Standstill, error) {
	return beside(ctx, config, func(ctx context.Context, spec *stream.Spec) (Standstill, error) {
		confirmation, err := admin.AwaitPause(ctx, spec, patience)
		if err != nil {
			return Standstill{}, err
		}
		return Standstill{Host: confirmation.Host, Fallbacks: slices.Sorted(maps.Keys(confirmation.Fallbacks))}, nil
	})
}

// Resume ends a pause, and reports whether there was one. The stream resumes from its checkpoints
// within moments.
func Resume(ctx context.Context, config Config) (wasPaused bool, err error) {
	return beside(ctx, config, admin.Resume)
}
