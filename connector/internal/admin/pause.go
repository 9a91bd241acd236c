package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/pause"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/sinks"
)

var (
	// ErrUnconfirmed means that the pause is stored, but no process has confirmed that it stopped
	// the stream.
	ErrUnconfirmed = errors.New("no process has confirmed the pause")

	errResumed = errors.New("the stream was resumed before it had stopped")
)

// Pause stores a pause, unless the stream is already paused.
func Pause(ctx context.Context, spec *stream.Spec) error {
	_, err := withPause(ctx, spec, func(s *stream.Sinks, progress []SinkProgress, state pause.State) error {
		if state.Paused() {
			return state.Unreadable
		}
		return pause.Request(ctx, s, func(sink int) bool { return progress[sink].Checkpoint != nil })
	})
	return err
}

// AwaitPause returns once a process has stopped the stream for the stored pause.
func AwaitPause(ctx context.Context, spec *stream.Spec, patience time.Duration) (*pause.Confirmation, error) {
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var last pause.View
	pause.Watch(waiting, spec, func(view pause.View) bool {
		last = view
		return view.Confirmation != nil || view.Resumed()
	})
	switch {
	case last.Resumed():
		return nil, errResumed
	case last.Confirmation != nil:
		return last.Confirmation, nil
	case ctx.Err() != nil:
		return nil, fmt.Errorf("the pause is stored, but the wait for it was %w", ctx.Err())
	}
	return nil, errors.Join(fmt.Errorf("%w within %s: no process runs the stream, "+
		"or the process is stuck or cannot reach the stream's state. The pause is stored, "+
		"and applies until `millrace resume`", ErrUnconfirmed, patience), last.Err)
}

// Resume ends the stream's pause, and reports whether it was paused.
func Resume(ctx context.Context, spec *stream.Spec) (wasPaused bool, err error) {
	before, err := withPause(ctx, spec, func(s *stream.Sinks, _ []SinkProgress, state pause.State) error {
		if state.Resumed() {
			return nil
		}
		return pause.Resume(ctx, s)
	})
	return before.Paused(), err
}

func withPause(ctx context.Context, spec *stream.Spec, work func(*stream.Sinks, []SinkProgress, pause.State) error) (pause.State, error) {
	return stream.WithSinks(spec, func(s *stream.Sinks) (state pause.State, err error) {
		progress, err := inspect(ctx, s)
		if err != nil {
			return state, err
		}
		// A paused stream skips this check: it must be resumable even if its checkpoint has been
		// lost.
		state = pause.Read(s)
		if !state.Paused() {
			if err := checkHasRun(s, progress); err != nil {
				return state, err
			}
		}
		return state, work(s, progress, state)
	})
}

// checkFallbacksAreHere refuses to move a paused stream that has changes in a fallback on another
// machine, because the move would bypass them. The sinks must have been inspected.
func checkFallbacksAreHere(s *stream.Sinks, progress []SinkProgress) error {
	confirmation := pause.Read(s).Confirmation
	if confirmation == nil {
		return nil
	}
	for _, sink := range progress {
		if seq, waits := confirmation.Fallbacks[sink.Name]; waits && sink.Fallback == nil && sink.Checkpoint != nil && sink.Checkpoint.Seq < seq {
			return fmt.Errorf("sink %s: the stream was paused with changes in its fallback on host %q: "+
				"run this command there, or resume the stream until they are delivered", sink.Name, confirmation.Host)
		}
	}
	return nil
}

// checkPause warns if the stream is paused. The sinks must have been inspected.
func checkPause(s *stream.Sinks, found *sinks.Findings) {
	if pause.Read(s).Paused() {
		found.Warn("pause", "the stream is paused, and the source keeps purging its binlog", "millrace resume")
	}
}
