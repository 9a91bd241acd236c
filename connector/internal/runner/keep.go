package runner

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/pause"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
)

const (
	firstRestartWait = time.Second
	maxRestartWait   = time.Minute
)

// Phase is what a stream has just begun to do.
type Phase int

// The phases.
const (
	Starting Phase = iota
	Streaming
	Paused
)

// Run streams from each sink's checkpoint until ctx ends, which is no error. It stands
// still while the stream is paused, and starts it again as Options.Restart says.
//
// Every start is that of a new process: between two, nothing of the stream is held.
func Run(ctx context.Context, spec *stream.Spec, options Options) error {
	paused, wait := wasPaused(spec), firstRestartWait
	for ctx.Err() == nil {
		if paused {
			if err := standStill(ctx, spec, options); err != nil || ctx.Err() != nil {
				return err
			}
			wait = firstRestartWait
		}
		options.enter(Starting)
		began := time.Now()
		var err error
		paused, err = runUntilPaused(ctx, spec, options)
		if paused {
			continue
		}
		if time.Since(began) > maxRestartWait {
			wait = firstRestartWait
		}
		if err == nil || ctx.Err() != nil || options.Restart == nil || !options.Restart(err, wait) {
			return err
		}
		paused = backOff(ctx, spec, wait*3/4+rand.N(wait/2))
		wait = min(2*wait, maxRestartWait)
	}
	return nil
}

// backOff waits, but returns true at once for a pause. A stream that keeps failing is
// the one that most needs a pause, and may never get far enough to see it.
func backOff(ctx context.Context, spec *stream.Spec, wait time.Duration) (paused bool) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	return pause.Watch(ctx, spec, func(view pause.View) bool { return view.Paused() })
}

// runUntilPaused returns no error beside a pause.
func runUntilPaused(ctx context.Context, spec *stream.Spec, options Options) (paused bool, err error) {
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	err = runOnce(running, spec, options, func() { stop(ErrPaused) })
	if !errors.Is(context.Cause(running), ErrPaused) || ctx.Err() != nil {
		return false, err
	}
	if err != nil {
		spec.Log.Error("the stream failed while it was being paused", "error", err)
	}
	return true, nil
}

func (o Options) enter(phase Phase) {
	if o.OnPhase != nil {
		o.OnPhase(phase)
	}
}
