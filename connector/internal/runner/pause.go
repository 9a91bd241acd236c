package runner

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/monitor"
	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/pause"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/pipeline/backoff"
)

// ErrPaused ends a run with UntilCaughtUp if the stream is paused.
var ErrPaused = errors.New("the stream is paused, and cannot catch up: run `millrace resume` first")

// markPath names an empty file that means that the stream was paused when this machine last ran it.
// The next start then reads the mailboxes first. Otherwise it could claim the stream during a
// `position set`, or stream to the fallback while Kafka is unavailable.
func markPath(spec *stream.Spec) string { return filepath.Join(spec.Dir, "paused") }

func wasPaused(spec *stream.Spec) bool {
	_, err := os.Stat(markPath(spec))
	return err == nil
}

func setMark(spec *stream.Spec, paused bool) {
	var err error
	if paused {
		err = errors.Join(os.MkdirAll(spec.Dir, 0o700), os.WriteFile(markPath(spec), nil, 0o600))
	} else if err = os.Remove(markPath(spec)); errors.Is(err, fs.ErrNotExist) {
		return
	}
	if err != nil {
		spec.Log.Warn("cannot record in state_dir whether the stream is paused", "error", err)
	}
}

// watchForPause calls onPause if the stream is paused before ctx ends.
func (s *runner) watchForPause(ctx context.Context, onPause func()) {
	ticker := time.NewTicker(pause.PollInterval)
	defer ticker.Stop()
	for !pause.Read(s.sinks).Paused() {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
	onPause()
}

// standStill returns nil once the stream is resumed or ctx has ended.
func standStill(ctx context.Context, spec *stream.Spec, options Options) error {
	_, err := stream.WithSinks(spec, func(idle *stream.Sinks) (_ struct{}, err error) {
		s := &runner{spec: spec, sinks: idle}
		ended, err := s.observe()
		if err != nil {
			return struct{}{}, err
		}
		defer ended(nil)
		return struct{}{}, (&standing{spec: spec, options: options, shown: s.observer.stream}).wait(ctx)
	})
	return err
}

// standing is a stream that is paused, or was when this machine last ran it.
type standing struct {
	spec    *stream.Spec
	options Options
	// shown is nil without Spec.HTTP.
	shown *monitor.Stream

	// seen is true once the mailboxes have confirmed the pause. From then on only a resume order
	// ends it, because the pause's records also vanish when a state topic is dropped.
	seen      bool
	confirmed string // the ID of an order
	trouble   string // the last error that was logged
}

func (s *standing) wait(ctx context.Context) (err error) {
	var probing sync.WaitGroup
	defer probing.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if s.shown != nil {
		probing.Go(func() { s.probeSource(ctx) })
	}
	s.options.enter(Paused)
	pause.Watch(ctx, s.spec, func(view pause.View) bool {
		if view.Resumed() || view.Err == nil && !view.Paused() && !s.seen {
			setMark(s.spec, false)
			if view.Resumed() {
				s.spec.Log.Info("resuming")
			} else {
				s.spec.Log.Warn("resuming: no sink stores the pause any more, " +
					"because the sinks or their state have changed")
			}
			return true
		}
		s.show(view)
		s.report(errors.Join(view.Err, view.Unreadable, s.acknowledge(ctx, view)))
		if s.options.UntilCaughtUp {
			err = errors.Join(ErrPaused, view.Err)
		}
		return err != nil
	})
	return err
}

func (s *standing) acknowledge(ctx context.Context, view pause.View) error {
	if view.Paused() && !s.seen {
		s.seen = true
		setMark(s.spec, true)
		s.spec.Log.Info("paused")
	}
	if !view.Paused() || view.Order == nil || view.Confirmation != nil || view.Order.ID == s.confirmed {
		return nil
	}
	if err := pause.Confirm(ctx, view); err != nil && ctx.Err() == nil {
		return err
	}
	s.confirmed = view.Order.ID
	return nil
}

func (s *standing) show(view pause.View) {
	if s.shown == nil {
		return
	}
	var since time.Time
	if view.Order != nil {
		since = view.Order.At
	}
	s.shown.Paused(since, view.Progress)
}

func (s *standing) report(trouble error) {
	if trouble == nil {
		s.trouble = ""
		return
	}
	if s.shown != nil {
		s.shown.Note(trouble)
	}
	if trouble.Error() != s.trouble {
		s.trouble = trouble.Error()
		s.spec.Log.Warn("the stream stays paused: its state cannot be read or written", "error", trouble)
	}
}

// probeSource keeps lag and purge headroom in the status, because the binlog keeps expiring during
// a pause.
func (s *standing) probeSource(ctx context.Context) {
	probe := func(address mysqlconn.Address, src *source.Source) error {
		s.shown.Probe(address, src)
		return nil
	}
	for ctx.Err() == nil {
		if src, err := s.spec.OpenFirst(ctx, probe); err == nil {
			src.Close()
			return
		}
		backoff.Sleep(ctx, maxReconnectWait)
	}
}
