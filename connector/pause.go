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
	// ErrUnconfirmed means that a pause is stored, and that no process has stopped the stream for it.
	ErrUnconfirmed = admin.ErrUnconfirmed
)

// Pause leaves an order in the stream's state, which holds until [Resume]. A process that
// runs the stream stops it within moments, and none starts it meanwhile. With
// source.semi_sync, commits on the source then wait as they do for a stream that is down.
func Pause(ctx context.Context, config Config) error {
	spec, err := config.spec(quiet)
	if err != nil {
		return err
	}
	return admin.Pause(ctx, spec)
}

// Standstill is a process's word that a paused stream has stopped.
type Standstill struct {
	Host string
	// Fallbacks names the sinks with changes that wait on that host's disk.
	Fallbacks []string
}

// AwaitPause follows [Pause], and returns once the stream stands still. Whatever needs a
// stopped stream, such as [MovePlan.Apply], then works with its process still up.
func AwaitPause(ctx context.Context, config Config, patience time.Duration) (Standstill, error) {
	return beside(ctx, config, func(ctx context.Context, spec *stream.Spec) (Standstill, error) {
		confirmation, err := admin.AwaitPause(ctx, spec, patience)
		if err != nil {
			return Standstill{}, err
		}
		return Standstill{Host: confirmation.Host, Fallbacks: slices.Sorted(maps.Keys(confirmation.Fallbacks))}, nil
	})
}

// Resume ends a pause, and reports whether there was one. The stream goes on from its
// checkpoints within moments.
func Resume(ctx context.Context, config Config) (wasPaused bool, err error) {
	return beside(ctx, config, admin.Resume)
}
