package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/filedump"
)

// Sinks are a stream's senders, and the state directory that they share.
type Sinks struct {
	Spec *Spec
	All  []*Sink
	// OnStart, if set, is called for each sink that has started, from any goroutine.
	OnStart func(*Sink)
	// Failures receives the first error that a sender meets outside Send.
	Failures chan error
	// EndWaits closes sinks.Env.Stopping.
	EndWaits func()

	stopping chan struct{}
	missed   *filedump.Missed
	lock     *flock.Flock
}

// Sink is a sender and its checkpoint, from which the stream resumes after it has
// lost the source.
type Sink struct {
	sinks.Sender
	Config  sinks.Config
	Started bool
	Held    *change.Checkpoint
}

// Send sends a batch and updates Held.
func (s *Sink) Send(ctx context.Context, batch *change.Batch) error {
	if err := s.Sender.Send(ctx, batch); err != nil {
		return s.Explain(err)
	}
	s.Held = batch.Checkpoint
	return nil
}

// Explain names the sink in an error, which may be nil.
func (s *Sink) Explain(err error) error {
	if err == nil {
		return nil
	}
	return &SinkError{s.Name(), err}
}

// SinkError is the failure of one sink.
type SinkError struct {
	name string
	err  error
}

func (e *SinkError) Error() string { return "sink " + e.name + ": " + e.err.Error() }
func (e *SinkError) Unwrap() error { return e.err }

// NewSinks creates the senders without any I/O. The caller must call Stop.
func NewSinks(spec *Spec) (*Sinks, error) {
	s := &Sinks{
		Spec: spec, Failures: make(chan error, 1), stopping: make(chan struct{}),
		missed: filedump.NewMissed(filepath.Join(spec.Dir, "missed")),
	}
	s.EndWaits = sync.OnceFunc(func() { close(s.stopping) })
	for _, config := range spec.Sinks {
		sender, err := config.NewSender(s.Env(config.Common().Name))
		if err != nil {
			return nil, fmt.Errorf("sink %s: %w", config.Common().Name, err)
		}
		s.All = append(s.All, &Sink{Sender: sender, Config: config})
	}
	return s, nil
}

// WithSinks runs work with sinks that are not started, and stops them afterwards.
func WithSinks[T any](spec *Spec, work func(*Sinks) (T, error)) (result T, err error) {
	s, err := NewSinks(spec)
	if err != nil {
		return result, err
	}
	result, err = work(s)
	return result, problem.Join(err, s.Stop())
}

// Checkpoints returns each sink's checkpoint, or nil for a sink that has none.
func (s *Sinks) Checkpoints() (checkpoints []*change.Checkpoint) {
	for _, sink := range s.All {
		checkpoints = append(checkpoints, sink.Held)
	}
	return checkpoints
}

// Env returns the environment for the sink with this name.
func (s *Sinks) Env(sinkName string) sinks.Env {
	return sinks.Env{
		Stream: s.Spec.Name, StateDir: s.Spec.SinkDir(sinkName),
		Log: s.Spec.Log.With("sender", sinkName), SemiSync: s.Spec.Source.SemiSync, Stopping: s.stopping,
		ReadsBack:   s.Spec.Snapshot.ResyncAfterDDL || s.Spec.Verify.Every > 0,
		ColumnRules: s.Spec.ColumnRules, Tables: s.Spec.existingTables(), TablesAt: s.Spec.TablesAt, Copying: s.Spec.copying,
		KeepMissed: func(ctx context.Context, missed *change.Batch) error { return s.missed.Keep(ctx, sinkName, missed) },
		Refused:    func(server string, tx *change.Transaction) { s.Spec.recordRefusal(sinkName, server, tx) },
		Fail: func(err error) {
			select {
			case s.Failures <- &SinkError{sinkName, err}:
			default:
			}
		},
	}
}

// Start takes ownership of the stream: first its state directory, and then each destination.
func (s *Sinks) Start(ctx context.Context) error {
	if err := s.LockDir(); err != nil {
		return err
	}
	return s.StartSenders(ctx)
}

// LockDir locks the state directory against other processes on this machine.
func (s *Sinks) LockDir() error {
	if err := os.MkdirAll(s.Spec.Dir, 0o700); err != nil {
		return fmt.Errorf("state_dir: %w", err)
	}
	s.lock = flock.New(filepath.Join(s.Spec.Dir, "lock"))
	if locked, err := s.lock.TryLock(); err != nil {
		return fmt.Errorf("state_dir: %w", err)
	} else if !locked {
		return fmt.Errorf("another process is using %s; stop it or pause the stream first, or if this is meant to be a second stream, give it another name", s.Spec.Dir)
	}
	return nil
}

// StartSenders takes ownership of each destination. LockDir must be called first.
func (s *Sinks) StartSenders(ctx context.Context) error {
	starts, ctx := errgroup.WithContext(ctx)
	errs := make([]error, len(s.All))
	for i, sink := range s.All {
		starts.Go(func() (err error) {
			if sink.Held, err = sink.Start(ctx); err == nil {
				sink.Started = true
				if s.OnStart != nil {
					s.OnStart(sink)
				}
			} else if !errors.Is(err, context.Canceled) {
				errs[i] = sink.Explain(err)
			}
			return err
		})
	}
	if err := starts.Wait(); err != nil {
		return cmp.Or(problem.Join(errs...), err)
	}
	return nil
}

// Inspect returns each sink's progress, as far as it could be read, and brings the mailboxes up to
// date. It does not disturb a process that runs the stream.
func (s *Sinks) Inspect(ctx context.Context) ([]sinks.Progress, error) {
	progress, errs := make([]sinks.Progress, len(s.All)), make([]error, len(s.All))
	for i, sink := range s.All {
		if inspector, ok := sink.Sender.(sinks.Inspector); ok {
			progress[i], errs[i] = inspector.Inspect(ctx)
			errs[i] = sink.Explain(errs[i])
		}
	}
	return progress, problem.Join(errs...)
}

// Flush waits until everything sent is at its destination, not just in a fallback.
func (s *Sinks) Flush(ctx context.Context) error {
	for _, sink := range s.All {
		if flusher, ok := sink.Sender.(sinks.Flusher); ok {
			if err := flusher.Flush(ctx); err != nil {
				return sink.Explain(err)
			}
		}
	}
	return nil
}

// Stop may be called after a failed start, or without a start.
func (s *Sinks) Stop() error {
	var errs []error
	for _, sink := range s.All {
		errs = append(errs, sink.Explain(sink.Stop()))
	}
	errs = append(errs, s.missed.Close())
	if s.lock != nil {
		errs = append(errs, s.lock.Close())
	}
	return problem.Join(errs...)
}

// Mailboxes lists where requests can wait. New requests go to the first mailbox.
func (s *Sinks) Mailboxes() (mailboxes []sinks.Mailbox) {
	for _, sink := range s.All {
		if mailbox, ok := sink.Sender.(sinks.Mailbox); ok {
			mailboxes = append(mailboxes, mailbox)
		}
	}
	return append(mailboxes, snapshot.Folder(filepath.Join(s.Spec.Dir, "requests")))
}

// Requests returns the snapshot requests that wait in any mailbox, by id.
func (s *Sinks) Requests() map[string][]byte {
	requests := map[string][]byte{}
	for _, mailbox := range s.Mailboxes() {
		maps.Copy(requests, snapshot.Waiting(mailbox))
	}
	return requests
}
