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
	// remindEvery is the number of failures between two error lines in the log.
	remindEvery = 100
)

// AbstractSender is the retry loop. A sender embeds it and supplies the single attempt.
//
// After the n-th failure it waits ((n mod 15) + 1) × 300 ms. Retries are exhausted when
// their number exceeds MaxTryTimes: with 3, at the fifth failure. After that it retries
// forever, unless CanMissEvent allows it to "miss" the failed records: to pass them to
// Env.KeepMissed and continue with the others.
type AbstractSender struct {
	settings Settings
	env      Env
	attempt  func(context.Context, *change.Batch) error
	divert   func(context.Context, *change.Batch, error) (bool, error)

	running context.Context // done once stopped
	stop    context.CancelFunc

	failures, missed atomic.Uint64

	mu    sync.Mutex
	stuck []*tries // the running loops whose retries are exhausted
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
	// Missed counts the row and DDL records that were skipped as undeliverable.
	Missed uint64
}

// NewAbstractSender returns a retry loop around attempt. attempt must make the batch
// and its checkpoint durable, or fail. It may be called again with a batch that a
// failed attempt wrote in part, and must not duplicate those records. Its error may be
// a *RefusedError or come from Fatal. Any other error means that the destination is
// unavailable.
func NewAbstractSender(settings Settings, env Env, attempt func(context.Context, *change.Batch) error) *AbstractSender {
	if env.Log == nil {
		env.Log = slog.With("stream", env.Stream, "sender", settings.Name)
	}
	s := &AbstractSender{settings: settings, env: env, attempt: attempt}
	s.running, s.stop = context.WithCancel(context.Background())
	return s
}

// SetDivert sets a fallback for batches while the destination is unavailable. divert is
// called after each such failure once retries are exhausted, or from the first failure
// with Env.SemiSync. It reports taken if the batch is now durable elsewhere. Otherwise
// CanMissEvent decides. Call SetDivert before the first Send.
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

// Err returns the latest failure of a Send or Retry that is still running with its
// retries exhausted, or nil. While it is not nil, the sender is not ready.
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

// Send returns nil when every record is at the destination, diverted or saved as
// missed. Its errors are ErrStopped, the context's, and those marked Fatal.
func (s *AbstractSender) Send(ctx context.Context, batch *change.Batch) error {
	for batch != nil {
		var rest *change.Batch // the records that were not missed get a fresh set of retries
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

// Retry calls try on the same schedule until it succeeds, and ends early as Send does.
// It may run concurrently with Send. The parameter what names the work in the log.
func (s *AbstractSender) Retry(ctx context.Context, what string, try func(context.Context) error) error {
	return s.loop(ctx, job{
		try:    try,
		failed: "attempt failed",
		stuck:  "retries exhausted; retrying until the attempt succeeds",
		about:  func() []any { return []any{"what", what} },
	})
}

// job is the work of one retry loop, with its log messages.
type job struct {
	try func(context.Context) error
	// rescue, if set, is called after each failure. It returns nil if it has handled the
	// job in another way. Otherwise it returns why the job must be retried.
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

// usedUp reports whether retries are exhausted. The first attempt is not a retry.
func (s *AbstractSender) usedUp(failures int) bool { return failures-1 > s.settings.MaxTryTimes }

// hold makes err visible through Err, and reports whether it is the first such error of t.
func (s *AbstractSender) hold(t *tries, err error) (first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	first = t.last == nil
	if first {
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

// rescue diverts a failed batch or misses its records, if that is allowed by now. It
// returns what must still be sent, or the reason why the whole batch must be retried.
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
