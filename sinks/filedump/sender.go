package filedump

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/direct"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/internal/segment"
)

const (
	expireEvery = time.Minute
	// keptSegments is the minimum number of segments that size-based retention needs.
	keptSegments = 4
)

// FileDumpSender appends each record to its database's segment files. A batch and its
// checkpoint are committed together, so nothing is lost or repeated in a crash.
type FileDumpSender struct {
	*sinks.AbstractSender
	config Config
	filter *filter
	env    sinks.Env

	dump     atomic.Pointer[segment.Log]
	homeless atomic.Uint64

	mu       sync.Mutex // orders Start and Stop
	stopped  bool
	stop     chan struct{}
	expiring sync.WaitGroup
}

var (
	_ sinks.Sender    = (*FileDumpSender)(nil)
	_ sinks.Inspector = (*FileDumpSender)(nil)
)

func newSender(config Config, chain *filter, env sinks.Env) *FileDumpSender {
	if env.Log == nil {
		env.Log = slog.With("stream", env.Stream, "sender", config.Name)
	}
	s := &FileDumpSender{config: config, filter: chain, env: env, stop: make(chan struct{})}
	s.AbstractSender = sinks.NewAbstractSender(config.Settings, env, s.attempt)
	return s
}

// NewEncoder returns the format's encoder behind the filter chain.
func (s *FileDumpSender) NewEncoder() change.Encoder {
	format := s.config.NewEncoder(s.env)
	return direct.Wrapping(format, &encoder{format, &s.filter.operations, remember(s.filter.passesTable)})
}

// Start locks the directory and truncates anything written after the dump's checkpoint.
func (s *FileDumpSender) Start(context.Context) (*change.Checkpoint, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return nil, sinks.ErrStopped
	}
	size := s.config.SegmentSize
	if limit := s.config.Retention.MaxSize; limit > 0 {
		size = min(size, limit/keptSegments)
	}
	dump, err := segment.OpenLog(s.config.Dir, segment.Options{SegmentSize: int64(size), Transactions: true})
	if err != nil {
		return nil, err
	}
	s.dump.Store(dump)
	if s.config.Retention != (Retention{}) {
		s.retain(dump)
		s.expiring.Go(func() { s.keepRetaining(dump) })
	}
	return dump.Checkpoint()
}

func (s *FileDumpSender) attempt(_ context.Context, batch *change.Batch) error {
	dump := s.dump.Load()
	if dump == nil {
		return sinks.Fatal(errors.New("the file sink was not started"))
	}
	if err := dump.Append("", batch); errors.Is(err, segment.ErrDamaged) {
		return sinks.Fatal(err)
	} else if err != nil {
		return err
	}
	for i := range batch.Records {
		if r := &batch.Records[i]; r.Table.Database == "" && r.Op != change.Begin && r.Op != change.Commit {
			s.env.Log.Warn("an event has no database; writing it to the directory @all",
				"next_position", batch.Checkpoint.Position.String(), "count", s.homeless.Add(1))
		}
	}
	s.shrink(dump)
	return nil
}

// keepRetaining applies retention in the background, so that it also runs while the
// source is idle or a full disk blocks Send.
func (s *FileDumpSender) keepRetaining(dump *segment.Log) {
	for {
		select {
		case <-s.stop:
			return
		case <-time.After(expireEvery):
			s.retain(dump)
		}
	}
}

func (s *FileDumpSender) retain(dump *segment.Log) {
	if age := s.config.Retention.MaxAge; age > 0 {
		s.reportRetention(dump.ExpireBefore(time.Now().Add(-age)))
	}
	s.shrink(dump)
}

func (s *FileDumpSender) shrink(dump *segment.Log) {
	if size := s.config.Retention.MaxSize; size > 0 {
		s.reportRetention(dump.Shrink(int64(size)))
	}
}

// reportRetention only logs, because nothing is lost by keeping too much.
func (s *FileDumpSender) reportRetention(err error) {
	if err != nil && !errors.Is(err, segment.ErrClosed) {
		s.env.Log.Warn("cannot remove old segments", "error", err)
	}
}

// Stop waits for a write in progress and unlocks the directory.
func (s *FileDumpSender) Stop() error {
	err := s.AbstractSender.Stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return err
	}
	s.stopped = true
	close(s.stop)
	s.expiring.Wait()
	if dump := s.dump.Load(); dump != nil {
		return errors.Join(err, dump.Close())
	}
	return err
}

// Inspect reads the dump's checkpoint. It takes no lock and creates nothing.
func (s *FileDumpSender) Inspect(context.Context) (sinks.Progress, error) {
	summary, err := segment.Summarize(s.config.Dir)
	if errors.Is(err, segment.ErrNoDump) {
		err = nil
	}
	return sinks.Progress{Checkpoint: summary.Checkpoint}, err
}
