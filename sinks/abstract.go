package sinks

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

const (
	waitStep  = 300 * time.Millisecond
	waitCycle = 15
	// remindEvery is the number of failures between two errors in the log.
	remindEvery = 100
)

// AbstractSender is the retry loop. A sender embeds it and supplies the single
// attempt.
//
// After the n-th failure it waits ((n mod 15) + 1) × 300 ms. Tries are used up
// when the retries already made exceed MaxTryTimes: with 3, at the fifth
// failure. From then on it tries for ever, unless CanMissEvent lets it hand the
// records that failed to Env.KeepMissed and go on with the others.
type AbstractSender struct {
	settings Settings
	env      Env
	attempt  func(context.Context, *change.Batch) error
	divert   func(context.Context, *change.Batch, error) (bool, error)

	running context.Context // done once stopped
	stop    context.CancelFunc

	failures, missed atomic.Uint64

	mu    sync.Mutex
	stuck []*tries // the loops under way whose tries are used up
}

// tries is the state of one loop.
type tries struct {
	failures int
	last     error // guarded by AbstractSender.mu
}

// Counts are a sender's totals since it was made.
type Counts struct {
	// Failures counts failed attempts.
	Failures uint64
	// Missed counts the row and DDL records that were given up on.
	Missed uint64
}

// NewAbstractSender returns a loop around attempt, which makes the batch and its
// checkpoint durable or fails. It may be given a batch again of which a failed
// attempt left something behind, and must not repeat that. Its error may be a
// *RefusedError or come from Fatal; any other means that the destination is away.
func NewAbstractSender(settings Settings, env Env, attempt func(context.Context, *change.Batch) error) *AbstractSender {
	if env.Log == nil {
		env.Log = slog.With("stream", env.Stream, "sender", settings.Name)
	}
	s := &AbstractSender{settings: settings, env: env, attempt: attempt}
	s.running, s.stop = context.WithCancel(context.Background())
	return s
}

// SetDivert offers batches a way round a destination that is away. Once tries
// are used up, or from the first failure with Env.SemiSync, divert is asked
// after each such failure. It reports taken when the batch is durable elsewhere;
// otherwise CanMissEvent decides. Call SetDivert before the first Send.
func (s *AbstractSender) SetDivert(divert func(ctx context.Context, batch *change.Batch, cause error) (taken bool, err error)) {
	s.divert = divert
}

// Name returns the name from the settings.
func (s *AbstractSender) Name() string { return s.settings.Name }

// Stop ends every wait and cancels the context of every attempt. It does not
// wait for an attempt to return.
func (s *AbstractSender) Stop() error {
	s.stop()
	return nil
}

// Err returns the latest failure of a Send or Retry that goes on with its tries
// used up, or nil. While it is not nil the sender is not ready.
func (s *AbstractSender) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.stuck) == 0 {
		return nil
	}
	return s.stuck[0].last
}

// Counts may be called from any goroutine.
func (s *AbstractSender) Counts() Counts {
	return Counts{Failures: s.failures.Load(), Missed: s.missed.Load()}
}

// Send returns nil when every record is at the destination, diverted or kept as
// missed. Its errors are ErrStopped, the context's, and those marked Fatal.
func (s *AbstractSender) Send(ctx context.Context, batch *change.Batch) error {
	for batch != nil {
		var rest *change.Batch // the neighbours of missed records get tries of their own
		err := s.loop(ctx, job{
			try: func(ctx context.Context) error { return s.attempt(ctx, batch) },
			rescue: func(ctx context.Context, failures int, cause error) (err error) {
				rest, err = s.rescue(ctx, batch, failures, cause)
				return err
			},
			failed: "send failed",
			stuck:  "retries exhausted and the batch may not be skipped; retrying until the send succeeds",
			about:  func() []any { return positions(batch) },
		})
		if err != nil {
			return err
		}
		batch = rest
	}
	return nil
}

// Retry calls try on the same schedule until it succeeds, and ends early as Send
// does. It may run beside Send. What names the work in the log.
func (s *AbstractSender) Retry(ctx context.Context, what string, try func(context.Context) error) error {
	return s.loop(ctx, job{
		try:    try,
		failed: "attempt failed",
		stuck:  "retries exhausted; retrying until the attempt succeeds",
		about:  func() []any { return []any{"what", what} },
	})
}

// job is what a loop does and how the log speaks of it.
type job struct {
	try func(context.Context) error
	// rescue, if set, follows each failure. It returns nil if it found another
	// way, or else why the job is still to do.
	rescue        func(ctx context.Context, failures int, cause error) error
	failed, stuck string
	about         func() []any
}

func (s *AbstractSender) loop(parent context.Context, j job) error {
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	defer context.AfterFunc(s.running, cancel)()
	var t tries
	defer s.release(&t)

	for s.interrupted(parent) == nil {
		err := j.try(ctx)
		if err == nil && t.failures > 0 {
			s.env.Log.Info("recovered", append(j.about(), "attempts", t.failures+1)...)
		}
		if err == nil || IsFatal(err) {
			return err
		}
		if s.interrupted(parent) != nil {
			break
		}
		t.failures++
		s.failures.Add(1)
		if j.rescue != nil {
			if err = j.rescue(ctx, t.failures, err); err == nil || IsFatal(err) {
				return err
			}
		}
		wait := time.Duration(t.failures%waitCycle+1) * waitStep
		about := append(j.about(), "attempts", t.failures, "error", err)
		s.env.Log.Warn(j.failed, append(about, "wait", wait)...)
		if s.usedUp(t.failures) && (s.hold(&t, err) || t.failures%remindEvery == 0) {
			s.env.Log.Error(j.stuck, about...)
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
	return s.interrupted(parent)
}

func (s *AbstractSender) interrupted(ctx context.Context) error {
	if s.running.Err() != nil {
		return ErrStopped
	}
	return ctx.Err()
}

// usedUp does not count the first attempt, which is no retry.
func (s *AbstractSender) usedUp(failures int) bool { return failures-1 > s.settings.MaxTryTimes }

// hold makes err visible through Err, and reports whether it is t's first.
func (s *AbstractSender) hold(t *tries, err error) (first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if first = t.last == nil; first {
		s.stuck = append(s.stuck, t)
	}
	t.last = err
	return first
}

func (s *AbstractSender) release(t *tries) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stuck = slices.DeleteFunc(s.stuck, func(other *tries) bool { return other == t })
}

// rescue diverts or misses a batch that failed, where that is allowed by now.
// It returns what is still to be sent, or why the whole batch is.
func (s *AbstractSender) rescue(ctx context.Context, batch *change.Batch, failures int, cause error) (*change.Batch, error) {
	refused, _ := errors.AsType[*RefusedError](cause)
	if refused != nil && !s.mayMiss(refused) {
		s.reportRefusal(batch, refused)
	}
	if refused == nil && s.divert != nil && (s.usedUp(failures) || s.env.SemiSync) {
		taken, err := s.divert(ctx, batch, cause)
		if err != nil {
			cause = fmt.Errorf("%w; writing to the fallback also failed: %w", cause, err)
		} else if taken {
			return nil, nil
		}
	}
	if !s.usedUp(failures) || IsFatal(cause) || ctx.Err() != nil {
		return nil, cause
	}
	return s.miss(ctx, batch, refused, failures, cause)
}
