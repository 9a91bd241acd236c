package sinks

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

var errAway = errors.New("away")

// rig is an AbstractSender on a fake clock, and all that it did.
type rig struct {
	*AbstractSender
	t     *testing.T
	began time.Time
	log   bytes.Buffer

	fail     func(attempt int, values string) error
	keepErr  error
	times    []time.Duration
	attempts []string
	kept     []string
}

func withRig(t *testing.T, canMiss bool, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, began: time.Now(), fail: func(int, string) error { return errAway }}
		settings := DefaultSettings("kafka")
		settings.CanMissEvent = canMiss
		r.AbstractSender = NewAbstractSender(settings, Env{
			Log: slog.New(slog.NewTextHandler(&r.log, nil)),
			KeepMissed: func(_ context.Context, b *change.Batch) error {
				if r.keepErr == nil {
					r.kept = append(r.kept, r.values(b))
				}
				return r.keepErr
			},
		}, func(_ context.Context, b *change.Batch) error {
			r.times, r.attempts = append(r.times, time.Since(r.began)), append(r.attempts, r.values(b))
			return r.fail(len(r.attempts), r.values(b))
		})
		test(r)
	})
}

var sentCheckpoint = &change.Checkpoint{Position: change.Position{File: "binlog.000002", Offset: 900}}

func (r *rig) values(b *change.Batch) (all string) {
	r.expect("checkpoint", b.Checkpoint == sentCheckpoint, true)
	for _, record := range b.Records {
		all += string(record.Value)
	}
	return all
}

// send sends a record for each letter.
func (r *rig) send(ctx context.Context, letters string) error {
	b := &change.Batch{Checkpoint: sentCheckpoint}
	tx := &change.Transaction{Position: change.Position{File: "binlog.000002", Offset: 400}}
	for _, letter := range []byte(letters) {
		b.Records = append(b.Records, change.Record{Op: change.Insert, Tx: tx, Value: []byte{letter}})
	}
	return r.Send(ctx, b)
}

func (r *rig) expect(what string, got, want any) {
	r.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// errorLines returns the log's errors without their time and level.
func (r *rig) errorLines() (lines []string) {
	for line := range strings.Lines(r.log.String()) {
		if _, rest, found := strings.Cut(strings.TrimSpace(line), "level=ERROR "); found {
			lines = append(lines, rest)
		}
	}
	return lines
}

func failUntil(last int) func(int, string) error {
	return func(attempt int, _ string) error {
		if attempt < last {
			return errAway
		}
		return nil
	}
}

func TestCannotMissGoesOnForEver(t *testing.T) {
	withRig(t, false, func(r *rig) {
		r.fail = func(attempt int, _ string) error {
			r.expect("not ready", r.Err() != nil, attempt > 5)
			return failUntil(202)(attempt, "")
		}
		r.expect("result", r.send(r.t.Context(), "ab"), nil)
		var waits []int64
		for i := range 16 {
			waits = append(waits, (r.times[i+1] - r.times[i]).Milliseconds())
		}
		r.expect("waits", waits, "[600 900 1200 1500 1800 2100 2400 2700 3000 3300 3600 3900 4200 4500 300 600]")
		line := `msg="retries exhausted and the batch may not be skipped; retrying until the send succeeds" position=binlog.000002:400 next_position=binlog.000002:900 attempts=%d error=away`
		r.expect("errors", r.errorLines(), []string{fmt.Sprintf(line, 5), fmt.Sprintf(line, 100), fmt.Sprintf(line, 200)})
		r.expect("warnings", strings.Count(r.log.String(), "level=WARN"), 201)
		r.expect("afterwards", []any{r.Err(), r.Counts(), r.kept}, []any{nil, Counts{Failures: 201}, []string{}})
	})
}

func TestMissAtTheFifthFailure(t *testing.T) {
	withRig(t, true, func(r *rig) {
		r.expect("result", r.send(r.t.Context(), "ab"), nil)
		r.expect("times", r.times, "[0s 600ms 1.5s 2.7s 4.2s]")
		r.expect("afterwards", []any{time.Since(r.began), r.Counts(), r.kept}, []any{"4.2s", Counts{5, 2}, "[ab]"})
		r.expect("errors", r.errorLines(), `[msg="miss: skipped undeliverable records and saved them in the dump named missed" `+
			`position=binlog.000002:400 next_position=binlog.000002:900 records=2 may_have_arrived=true attempts=5 error=away]`)
	})
}

func TestRefusedRecords(t *testing.T) {
	for name, test := range map[string]struct {
		canMiss      bool
		refused      RefusedError
		kept, passed string
	}{
		"neighbours pass": {true, RefusedError{Records: []int{3, 1, 1, 9}}, "[bd]", "ac"},
		"all at fault":    {true, RefusedError{}, "[abcd]", ""},
		"miss overrides":  {false, RefusedError{Records: []int{1}, Miss: new(true)}, "[b]", "acd"},
		"block overrides": {true, RefusedError{Records: []int{1}, Miss: new(false)}, "[]", "abcd"},
		"cannot miss":     {false, RefusedError{Records: []int{1}}, "[]", "abcd"},
	} {
		withRig(t, test.canMiss, func(r *rig) {
			r.SetDivert(func(context.Context, *change.Batch, error) (bool, error) { return true, nil })
			r.fail = func(attempt int, _ string) error {
				if attempt <= 5 || attempt < 8 && len(r.kept) == 0 {
					return fmt.Errorf("wrapped: %w", &test.refused)
				}
				return failUntil(8)(attempt, "") // the rest gets a fresh set of retries
			}
			r.expect(name, r.send(r.t.Context(), "abcd"), nil)
			r.expect(name, []any{r.kept, r.attempts[5:]}, []any{test.kept, slices.Repeat([]string{test.passed}, 3)})
		})
	}
}

func TestNothingIsDroppedThatCannotBeKept(t *testing.T) {
	withRig(t, true, func(r *rig) {
		r.keepErr = errors.New("disk full")
		r.fail = func(attempt int, _ string) error {
			if attempt == 8 {
				r.expect("state", []any{r.Err(), r.Counts()}, []any{"away; saving the missed records also failed: disk full", Counts{7, 0}})
				r.keepErr = nil
			}
			return errAway
		}
		r.expect("result", r.send(r.t.Context(), "ab"), nil)
		r.expect("afterwards", []any{len(r.attempts), r.kept}, "[8 [ab]]")
	})
}

func TestDivert(t *testing.T) {
	for name, test := range map[string]struct {
		semiSync, canMiss bool
		takenAt           int
		err               error
		want              string // when it was asked, what was kept, the result
	}{
		"once used up":        {false, true, 5, nil, "[[5] [] <nil>]"},
		"at once":             {true, true, 1, nil, "[[1] [] <nil>]"},
		"asked again":         {false, false, 7, nil, "[[5 6 7] [] <nil>]"},
		"full, so missed":     {true, true, 0, errors.New("full"), "[[1 2 3 4 5] [a] <nil>]"},
		"fatal, never missed": {false, true, 0, Fatal(errors.New("gap")), "[[5] [] away; writing to the fallback also failed: gap]"},
	} {
		withRig(t, test.canMiss, func(r *rig) {
			var asked []int
			r.env.SemiSync = test.semiSync
			r.SetDivert(func(_ context.Context, _ *change.Batch, cause error) (bool, error) {
				r.expect("cause", cause, errAway)
				asked = append(asked, len(r.attempts))
				return len(r.attempts) == test.takenAt, test.err
			})
			err := r.send(r.t.Context(), "a")
			r.expect(name, []any{asked, r.kept, err}, test.want)
		})
	}
}

func TestFatalIsNotRetried(t *testing.T) {
	withRig(t, true, func(r *rig) {
		r.fail = func(int, string) error { return fmt.Errorf("fenced: %w", Fatal(errAway)) }
		err := r.send(r.t.Context(), "a")
		r.expect("send", []any{errors.Is(err, errAway), r.attempts, r.kept}, "[true [a] []]")
		r.expect("retry", r.Retry(r.t.Context(), "start", func(context.Context) error { return Fatal(errAway) }), errAway)
	})
}

func TestStopAndCancelEndAWaitAtOnce(t *testing.T) {
	withRig(t, true, func(r *rig) {
		ctx, cancel := context.WithTimeout(r.t.Context(), time.Second)
		defer cancel()
		r.expect("cancelled", r.send(ctx, "a"), context.DeadlineExceeded)
		time.AfterFunc(time.Second, func() { r.expect("Stop", r.Stop(), nil) })
		r.expect("stopped", r.send(r.t.Context(), "b"), ErrStopped)
		r.expect("later", r.send(r.t.Context(), "c"), ErrStopped)
		r.expect("afterwards", []any{time.Since(r.began), r.attempts, r.kept}, "[2s [a a b b] []]")
	})
}

func TestRetryNeverMissesAndIsCancelledByStop(t *testing.T) {
	withRig(t, true, func(r *rig) {
		r.fail = failUntil(0)
		tries := 0
		err := r.Retry(r.t.Context(), "drain", func(ctx context.Context) error {
			tries++
			if tries < 7 {
				return errAway
			}
			r.expect("a Send beside it", []any{r.send(ctx, "a"), r.Err()}, []any{nil, errAway})
			time.AfterFunc(time.Second, func() { r.expect("Stop", r.Stop(), nil) })
			<-ctx.Done()
			return ctx.Err()
		})
		r.expect("afterwards", []any{err, time.Since(r.began), r.Counts()}, []any{ErrStopped, "9.1s", Counts{Failures: 6}})
		r.expect("errors", r.errorLines(), `[msg="retries exhausted; retrying until the attempt succeeds" what=drain attempts=5 error=away]`)
	})
}
