package pipeline

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog"
)

var errRefused = errors.New("refused")

// recordedTransaction is where a transaction of the recording begins.
type recordedTransaction struct {
	event    int
	position change.Position
}

func transactionsOf(events [][]byte) (all []recordedTransaction) {
	offset := uint64(4)
	for i := 1; i < len(events); i++ {
		if typeOf(events[i]) == binlog.GTIDEvent {
			all = append(all, recordedTransaction{i, change.Position{File: recordedFile, Offset: offset}})
		}
		offset += uint64(len(events[i]))
	}
	return all
}

// moveCounter is a Copier whose progress is the number of tables that DDL has moved.
type moveCounter struct {
	moves int
	copy  func(context.Context, *Merger) error
}

func (c *moveCounter) Copy(ctx context.Context, merger *Merger) error {
	if c.copy != nil {
		if err := c.copy(ctx, merger); err != nil {
			return err
		}
	}
	<-ctx.Done()
	return nil
}
func (c *moveCounter) Progress(int) json.RawMessage                       { return []byte(strconv.Itoa(c.moves)) }
func (c *moveCounter) Busy() bool                                         { return false }
func (c *moveCounter) Withheld(change.TableName) DestinationSet           { return 0 }
func (c *moveCounter) TableMoved(_, _ change.TableName, _ DestinationSet) { c.moves++ }

// place is a sink's checkpoint and contents, without what depends on how batches formed.
func place(t *testing.T, sink *memorySink) string {
	t.Helper()
	held := sink.held()
	held.Seq, held.FirstSeq = 0, 0
	text, err := json.Marshal(held)
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("%d rows, %d statements, %s", len(sink.messages), sink.statements, text)
}

// The expected state is that of a stream whose binlog ends before the transaction.
func TestAFailedEncoderLeavesEverySinkRightBeforeItsTransaction(t *testing.T) {
	events, failures := recording(t), 0
	for i, tx := range transactionsOf(events) {
		run := func(events [][]byte, sinks ...*memorySink) error {
			config := configFor(t, play(events), sinks...)
			config.Buffer, config.Workers, config.Copier = 64<<20, 1+i%3, new(moveCounter)
			config.Server.GTIDs = i%4 != 3
			return Run(t.Context(), config)
		}
		want := &memorySink{}
		if err := run(events[:tx.event], want); err != nil {
			t.Fatal(err)
		}
		for _, ops := range [][]change.Op{{change.DDL, change.Insert}, {change.Commit}} {
			sinks := []*memorySink{{}, {}, {}}
			sinks[1].beforeEncode = func(e *change.Event) error {
				if e.Tx.Position.Compare(tx.position) >= 0 && slices.Contains(ops, e.Op) {
					return errRefused
				}
				return nil
			}
			err := run(events, sinks...)
			failed, named := errors.AsType[*TransactionError](err)
			if !named || !errors.Is(err, errRefused) || errors.Is(err, ErrUndelivered) {
				t.Fatalf("from %s: got %v", tx.position, err)
			}
			if failed.Position != tx.position { // it has nothing to encode
				continue
			}
			failures++
			for _, sink := range sinks {
				if got, want := place(t, sink), place(t, want); got != want {
					t.Fatalf("a failure on %c at %s leaves\n%s\nwant\n%s", ops, tx.position, got, want)
				}
			}
		}
	}
	// Five DDL statements, one of them with rows, and six more transactions with rows.
	if failures != 2*11 {
		t.Errorf("%d failures were tried", failures)
	}
}

func TestSkippingAFailedTransactionLosesOnlyThatOne(t *testing.T) {
	events := recording(t)
	for name, test := range map[string]struct {
		bad        uint64
		first, end uint64 // the rows of its transaction
		split      bool
	}{
		"small":                 {bad: 2, first: 1, end: 3},
		"XA":                    {bad: 3, first: 3, end: 4},
		"start of a split":      {bad: 4, first: 4, end: 3004},
		"middle of a split":     {bad: 2500, first: 4, end: 3004, split: true},
		"CREATE TABLE SELECT":   {bad: 3900, first: 3004, end: 4004, split: true},
		"compressed":            {bad: 5003, first: 4004, end: 5004, split: true},
		"last, after a renamed": {bad: 5004, first: 5004, end: 5005},
	} {
		t.Run(name, func(t *testing.T) {
			sink := &memorySink{beforeEncode: func(e *change.Event) error {
				if e.Op == change.Insert && numberOf(e) == test.bad {
					return errRefused
				}
				return nil
			}}
			var failed *TransactionError
			for range 2 { // each start stops at the same place
				if err := Run(t.Context(), configFor(t, play(events), sink)); !errors.As(err, &failed) {
					t.Fatalf("got %v", err)
				}
				if held := sink.held(); held.Position != failed.Position || (held.Partial != nil) != test.split {
					t.Fatalf("%v leaves the sink at %s, inside %v", failed, held.Position, held.Partial)
				}
			}
			delivered := uint64(len(sink.messages))
			if delivered < test.first || delivered > test.bad || !test.split && delivered != test.first {
				t.Fatalf("%d rows are delivered", delivered)
			}
			sink.check(t, int(delivered))

			config := configFor(t, play(events), sink)
			found, err := Scan{Source: config.Source, Server: config.Server, After: config.From, SkipOne: true}.Run()
			if err != nil || found.Skipped.GTID != failed.GTID || len(found.Start.Prepared) > 0 && test.bad > 2 {
				t.Fatalf("skipped %+v to %+v: %v", found.Skipped, found.Start, err)
			}
			found.Start.Seq, sink.messages = config.From.Seq+1, nil
			if sink.stored, err = json.Marshal(found.Start); err != nil {
				t.Fatal(err)
			}
			if err := Run(t.Context(), configFor(t, play(events), sink)); err != nil {
				t.Fatal(err)
			}
			if rest := sink.messages; len(rest) != int(recordedRows-test.end) || len(rest) > 0 && rest[0].N != test.end {
				t.Errorf("%d rows follow the skip, want those from %d", len(rest), test.end)
			}
		})
	}
}

func TestNoAckPassesAFailedTransaction(t *testing.T) {
	source, sink := play(recording(t)), &memorySink{beforeEncode: onRow(3, func(*change.Event) error { return errRefused })}
	var acked change.Position
	source.onAck = func(at change.Position) { acked = at }
	config := configFor(t, source, sink)
	config.Buffer = 8 << 20
	err := Run(t.Context(), config)
	if !errors.Is(err, errRefused) || acked.File == "" || acked.Compare(sink.held().Position) > 0 {
		t.Errorf("acknowledged %s with the sink at %s (%v)", acked, sink.held().Position, err)
	}
}

func TestBoundariesFollowAReplacedGTIDSet(t *testing.T) {
	const uuid = "3e11fa47-71ca-11e1-9e33-c80aa9429562"
	var b boundaries
	var at change.Checkpoint
	var want []string
	for n := uint64(1); n < 20; n++ {
		gtid := change.GTID{Source: uuid, Number: n}
		if n%3 != 0 { // captured
			b.add(&at, nil)
			want = append(want, at.GTIDs.String())
		}
		at.GTIDs.Add(gtid)
		b.pass(gtid)
		if n%7 == 0 {
			at.GTIDs.Add(change.GTID{Source: uuid, Number: 100 + n})
			b.replaceGTIDs()
		}
	}
	for tx := range want {
		if got, _ := b.at(tx); got.GTIDs.String() != want[tx] {
			t.Errorf("before transaction %d: %s, want %s", tx, got.GTIDs, want[tx])
		}
	}
}

func onRow(n uint64, act func(*change.Event) error) func(*change.Event) error {
	return func(e *change.Event) error {
		if e.Op == change.Insert && numberOf(e) == n {
			return act(e)
		}
		return nil
	}
}

func waitForEver(e *change.Event) error {
	return e.Wait("the registry", func(ctx context.Context, failed func(error)) error {
		failed(errRefused)
		<-ctx.Done()
		return ctx.Err()
	})
}

func sendForEver(ctx context.Context, _ *change.Batch) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestAWaitingEncoderHidesNoEnd(t *testing.T) {
	events := recording(t)
	// The first ALTER, the XA transactions and the rows up to 3 precede this one.
	large := transactionsOf(events)[13]
	small, incident := events[:large.event], resealed(events[large.event], func(e []byte) { e[4] = byte(binlog.IncidentEvent) })
	errLost := errors.New("lost")
	for name, test := range map[string]struct {
		arrange func(*Config, *playback, *memorySink)
		want    []error
		after   time.Duration
	}{
		"a stop":            {func(*Config, *playback, *memorySink) {}, nil, time.Hour},
		"the source's end":  {func(_ *Config, p *playback, _ *memorySink) { p.idle = false }, nil, time.Hour},
		"a lost source":     {func(_ *Config, p *playback, _ *memorySink) { p.idle, p.err = false, errLost }, []error{errLost}, stopGrace},
		"a later bad event": {func(_ *Config, p *playback, _ *memorySink) { p.events = append(slices.Clip(small), incident) }, []error{ErrUndelivered}, stopGrace},
		"a failed copier": {func(c *Config, _ *playback, _ *memorySink) {
			c.Copier = &moveCounter{copy: func(context.Context, *Merger) error {
				time.Sleep(time.Minute)
				return errCrash
			}}
		}, []error{errCrash}, time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				source, sink := play(small), &memorySink{beforeEncode: onRow(3, waitForEver)}
				source.idle = true
				config := configFor(t, source, &memorySink{}, sink)
				config.Buffer = 8 << 20
				test.arrange(&config, source, sink)
				ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
				defer cancel()
				start, outcome := time.Now(), make(chan error)
				go func() { outcome <- Run(ctx, config) }()

				synctest.Wait()
				if waits := config.Stats.Waits(); len(waits) != 1 || waits[0].Destination != 1 || !errors.Is(waits[0].Err, errRefused) {
					t.Errorf("the waits are %+v", waits)
				}
				err := <-outcome
				missing := slices.ContainsFunc(test.want, func(want error) bool { return !errors.Is(err, want) })
				if missing || (err == nil) != (test.want == nil) || errors.Is(err, context.Canceled) || time.Since(start) != test.after {
					t.Errorf("ended after %s with %v", time.Since(start), err)
				}
				if waits := config.Stats.Waits(); len(waits) > 0 {
					t.Errorf("the waits are still %+v", waits)
				}
				sink.check(t, 3)
			})
		})
	}
}

func TestAFailedSinkIsReportedWhileAnotherRetries(t *testing.T) {
	events := recording(t)
	for _, stopAfter := range []time.Duration{time.Second, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			failing := &memorySink{beforeSend: func(context.Context, *change.Batch) error { return errCrash }}
			waiting := &memorySink{beforeSend: sendForEver, beforeEncode: onRow(4, waitForEver)}
			ctx, cancel := context.WithTimeout(t.Context(), stopAfter)
			defer cancel()
			start := time.Now()
			err := Run(ctx, configFor(t, play(events), failing, waiting))
			if !errors.Is(err, errCrash) || errors.Is(err, context.Canceled) || time.Since(start) > decodePatience+stopGrace {
				t.Errorf("ended after %s with %v", time.Since(start), err)
			}
		})
	}
}

func TestASlowSinkGetsAllThatPrecedesAFailure(t *testing.T) {
	events := recording(t)
	events = events[:transactionsOf(events)[13].event]
	for stopAfter, wantRows := range map[time.Duration]int{time.Hour: 3, 2 * stopGrace: 0} {
		synctest.Test(t, func(t *testing.T) {
			sink := &memorySink{beforeEncode: onRow(3, func(*change.Event) error { return errRefused })}
			sink.beforeSend = func(ctx context.Context, _ *change.Batch) error {
				select {
				case <-time.After(time.Minute):
				case <-ctx.Done():
				}
				return ctx.Err()
			}
			config := configFor(t, play(events), sink)
			var overdue error
			config.Buffer, config.Overdue = 8<<20, func(err error) { overdue = err }
			ctx, cancel := context.WithTimeout(t.Context(), stopAfter)
			defer cancel()
			err := Run(ctx, config)
			if !errors.Is(err, errRefused) || !errors.Is(overdue, errRefused) || errors.Is(err, ErrUndelivered) != (wantRows == 0) {
				t.Errorf("got %v, and before that %v", err, overdue)
			}
			sink.check(t, wantRows)
		})
	}
}
