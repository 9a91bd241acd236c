package connector

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/gofrs/flock"
	"github.com/hashicorp/go-multierror"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/filedump"
)

// stream is a Config made ready for use. Making one touches nothing.
type stream struct {
	config Config
	dir    string
	log    *slog.Logger
	filter *filter

	addresses []mysqlconn.Address
	options   source.Options

	sinks    []*sink
	missed   *filedump.Missed
	copier   atomic.Pointer[snapshot.Copier]
	lock     *flock.Flock
	stats    pipeline.Stats
	pool     *pipeline.Pool
	observer observer

	// failures receives the first error that a sender meets outside Send.
	failures chan error
	// stopping is sinks.Env.Stopping, which endWaits closes.
	stopping chan struct{}
	endWaits func()
}

// sink is a sender and what it holds, from which the stream resumes after it has
// lost the source.
type sink struct {
	sinks.Sender
	started  bool
	held     *change.Checkpoint
	observer *observer
}

func (s *sink) Send(ctx context.Context, batch *change.Batch) error {
	s.observer.sending(s, batch)
	if err := s.Sender.Send(ctx, batch); err != nil {
		return s.explain(err)
	}
	s.held = batch.Checkpoint
	s.observer.sent(s, batch)
	return nil
}

func (s *sink) explain(err error) error {
	if err == nil {
		return nil
	}
	return &sinkError{s.Name(), err}
}

type sinkError struct {
	name string
	err  error
}

func (e *sinkError) Error() string { return "sink " + e.name + ": " + e.err.Error() }
func (e *sinkError) Unwrap() error { return e.err }

func newStream(config Config, log *slog.Logger) (s *stream, err error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	if log == nil {
		log = slog.Default()
	}
	s = &stream{
		config: config, dir: filepath.Join(config.StateDir, config.Name),
		log: log.With("stream", config.Name), failures: make(chan error, 1), stopping: make(chan struct{}),
	}
	s.endWaits = sync.OnceFunc(func() { close(s.stopping) })
	s.missed = filedump.NewMissed(filepath.Join(s.dir, "missed"))
	if s.filter, err = newFilter(config.Source); err != nil {
		return nil, err
	}
	if err := s.prepareSource(config.Source); err != nil {
		return nil, err
	}
	for _, sinkConfig := range config.sinksOrStdout() {
		sender, err := sinkConfig.NewSender(s.env(sinkConfig.Common().Name))
		if err != nil {
			return nil, fmt.Errorf("sink %s: %w", sinkConfig.Common().Name, err)
		}
		s.sinks = append(s.sinks, &sink{Sender: sender, observer: &s.observer})
	}
	return s, nil
}

// withStream lends a stream that is not started, for work beside one that runs.
func withStream(config Config, work func(*stream) error) error {
	s, err := newStream(config, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	return together(work(s), s.stop())
}

func (s *stream) prepareSource(config SourceConfig) error {
	urls := config.URLs
	if config.URL != "" {
		urls = []string{config.URL}
	}
	for _, url := range urls {
		address, err := mysqlconn.ParseURL(url)
		if err != nil {
			return err
		}
		s.addresses = append(s.addresses, address)
	}
	s.options = source.Options{
		ServerID: config.ServerID, Heartbeat: config.Heartbeat, SemiSync: config.SemiSync,
		Security: config.security(), SchemaFile: config.SchemaFile, Captures: s.filter.Table, Log: s.log,
	}
	if s.options.ServerID == 0 {
		// Not a hash of the name: two teams' streams may share one, and would evict each other.
		s.options.ServerID = 1<<30 + rand.Uint32N(1<<30)
	}
	return nil
}

func (s *stream) env(sinkName string) sinks.Env {
	return sinks.Env{
		Stream: s.config.Name, StateDir: filepath.Join(s.dir, "sinks", sinkName),
		Log: s.log.With("sender", sinkName), SemiSync: s.config.Source.SemiSync, Stopping: s.stopping,
		ColumnRules: s.config.Source.columnRules(), Tables: s.existingTables(),
		KeepMissed: func(ctx context.Context, missed *change.Batch) error { return s.missed.Keep(ctx, sinkName, missed) },
		Refused:    func(server string, tx *change.Transaction) { s.recordRefusal(sinkName, server, tx) },
		Fail: func(err error) {
			select {
			case s.failures <- &sinkError{sinkName, err}:
			default:
			}
		},
	}
}

// start takes the stream over: its state folder, and then each destination.
func (s *stream) start(ctx context.Context) error {
	if err := s.lockDir(); err != nil {
		return err
	}
	return s.startSinks(ctx)
}

func (s *stream) lockDir() error {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return fmt.Errorf("state_dir: %w", err)
	}
	s.lock = flock.New(filepath.Join(s.dir, "lock"))
	if locked, err := s.lock.TryLock(); err != nil {
		return fmt.Errorf("state_dir: %w", err)
	} else if !locked {
		return fmt.Errorf("another process is using %s; stop it first, or if this is meant to be a second stream, give it another name", s.dir)
	}
	return nil
}

func (s *stream) startSinks(ctx context.Context) error {
	starts, ctx := errgroup.WithContext(ctx)
	errs := make([]error, len(s.sinks))
	for i, sink := range s.sinks {
		starts.Go(func() (err error) {
			if sink.held, err = sink.Start(ctx); err == nil {
				sink.started = true
				s.observer.started(sink, sink.held)
			} else if !errors.Is(err, context.Canceled) {
				errs[i] = sink.explain(err)
			}
			return err
		})
	}
	if err := starts.Wait(); err != nil {
		return cmp.Or(together(errs...), err)
	}
	return nil
}

// flush waits until all that was sent is at its destination, not in a fallback.
func (s *stream) flush(ctx context.Context) error {
	for _, sink := range s.sinks {
		if flusher, ok := sink.Sender.(sinks.Flusher); ok {
			if err := flusher.Flush(ctx); err != nil {
				return sink.explain(err)
			}
		}
	}
	return nil
}

// stop may follow a start that failed, or none.
func (s *stream) stop() error {
	var errs []error
	for _, sink := range s.sinks {
		errs = append(errs, sink.explain(sink.Stop()))
	}
	errs = append(errs, s.missed.Close())
	if s.lock != nil {
		errs = append(errs, s.lock.Close())
	}
	return together(errs...)
}

// together reports errors as one, and a lone error as itself.
func together(errs ...error) error {
	all := multierror.Append(nil, errs...)
	if all.Len() == 1 {
		return all.Errors[0]
	}
	all.ErrorFormat = listFaults
	return all.ErrorOrNil()
}
