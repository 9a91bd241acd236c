package runner

import (
	"context"
	"errors"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/pause"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/pipeline/backoff"
)

const (
	firstRestartWait = time.Second
	maxRestartWait   = time.Minute
)

// Phase is the activity that a stream has just entered.
type Phase int

// The phases.
const (
	Starting Phase = iota
	Streaming
	Paused
)

// Run streams from each sink's checkpoint until ctx ends, which is not an error. It waits while the
// stream is paused, and restarts a failed stream as Options.Restart says. Every start is like that
// of a new process: no resource of the stream is held between starts.
func Run(ctx context.Context, spec *stream.Spec, options Options) error {
	paused, waits := wasPaused(spec), backoff.Doubling{First: firstRestartWait, Max: maxRestartWait}
	for ctx.Err() == nil {
		if paused {
			if err := standStill(ctx, spec, options); err != nil || ctx.Err() != nil {
				return err
			}
			waits.Reset()
		}
		options.enter(Starting)
		began := time.Now()
		var err error
		paused, err = runUntilPaused(ctx, spec, options)
		if paused {
			continue
		}
		if time.Since(began) > maxRestartWait {
			waits.Reset()
		}
		wait := waits.Next()
		if err == nil || ctx.Err() != nil || options.Restart == nil || !options.Restart(err, wait) {
			return err
		}
		paused = backOff(ctx, spec, backoff.Jitter(wait))
	}
	return nil
}

// backOff waits, but returns true as soon as the stream is paused. A stream that keeps failing
// needs a pause the most, and may never get far enough to see one.
func backOff(ctx context.Context, spec *stream.Spec, wait time.Duration) (paused bool) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	return pause.Watch(ctx, spec, func(view pause.View) bool { return view.Paused() })
}

// runUntilPaused returns a nil error if the stream was paused.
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
