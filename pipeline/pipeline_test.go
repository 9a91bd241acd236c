package pipeline

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog"
)

// Sinks fail independently, so their checkpoints differ. Some are inside large
// transactions, or between an XA PREPARE and its COMMIT.
func TestEveryRowOnceThroughCrashesOfThreeSinks(t *testing.T) {
	events := recording(t)
	var insideTransaction, awaitingXA bool
	for seed := range uint64(6) {
		dice := rand.New(rand.NewPCG(seed, 0))
		sinks := []*memorySink{{}, {}, {}}
		for err, cut := errCrash, 0; err != nil || cut < len(events); {
			for _, sink := range sinks {
				batches := dice.IntN(4)
				sink.beforeSend = func(context.Context, *change.Batch) error {
					batches--
					if batches < 0 {
						return errCrash
					}
					return nil
				}
			}
			cut = min(cut+dice.IntN(8), len(events))
			config := configFor(t, play(events[:cut]), sinks...)
			config.Workers, config.Buffer, config.Server.GTIDs = 1+dice.IntN(4), 64<<10<<dice.IntN(4), seed%2 == 0
			insideTransaction, awaitingXA = insideTransaction || config.From.Partial != nil, awaitingXA || len(config.From.Prepared) > 0
			if err = Run(t.Context(), config); err != nil && !errors.Is(err, errCrash) {
				t.Fatalf("seed %d: %v", seed, err)
			}
		}
		for _, sink := range sinks {
			sink.check(t, recordedRows)
			if last := sink.messages[recordedRows-1]; sink.statements != 5 || last.Table != "d" || len(sink.held().Prepared) > 0 {
				t.Errorf("seed %d: %d DDL messages, last row %+v, prepared %v", seed, sink.statements, last, sink.held().Prepared)
			}
		}
	}
	if !insideTransaction || !awaitingXA {
		t.Errorf("no run began inside a transaction (%v) or before an XA outcome (%v)", insideTransaction, awaitingXA)
	}
}

func TestOnlyATransactionLargerThanABatchIsSplit(t *testing.T) {
	for buffer, wantSplit := range map[int64]bool{64 << 10: true, 8 << 20: false} {
		var split bool
		sink := &memorySink{beforeSend: func(_ context.Context, batch *change.Batch) error {
			split = split || batch.Checkpoint.Partial != nil
			return nil
		}}
		config := configFor(t, play(recording(t)), sink)
		config.Buffer = buffer
		if err := Run(t.Context(), config); err != nil || split != wantSplit {
			t.Errorf("buffer %d: split is %v (%v)", buffer, split, err)
		}
		sink.check(t, recordedRows)
	}
}

func TestEveryTransactionIsDeliveredWithNothingAfterIt(t *testing.T) {
	events := recording(t)
	for i, event := range events {
		if typeOf(event) != binlog.XIDEvent && typeOf(event) != binlog.PayloadEvent {
			continue
		}
		synctest.Test(t, func(t *testing.T) {
			source, sink := play(events[:i+1]), &memorySink{}
			source.idle = true
			config := configFor(t, source, sink)
			config.Buffer = 8 << 20
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			go func() { _ = Run(ctx, config) }()
			time.Sleep(checkpointInterval)
			synctest.Wait()
			if at := sink.held().Position; at.Offset != uint64(binary.LittleEndian.Uint32(event[13:])) {
				t.Errorf("after event %d, the checkpoint stays at %s", i, at)
			}
		})
	}
}

func TestAckFollowsDelivery(t *testing.T) {
	events, sinks := recording(t), []*memorySink{{}, {}}
	source := play(events)
	var acked change.Position
	source.onAck = func(at change.Position) {
		for _, sink := range sinks {
			acked = at
			if sink.held().Position.Compare(at) < 0 {
				t.Errorf("%s was acknowledged with a sink at %s", at, sink.held().Position)
			}
		}
	}
	if err := Run(t.Context(), configFor(t, source, sinks...)); err != nil {
		t.Fatal(err)
	}
	if lastXID := events[len(events)-2]; acked.Offset != uint64(binary.LittleEndian.Uint32(lastXID[13:])) {
		t.Errorf("the last ack was for %s", acked)
	}
}

func TestAStuckSinkBlocksTheReceiverAndStopsInTime(t *testing.T) {
	events := recording(t)
	synctest.Test(t, func(t *testing.T) {
		source := play(slices.Concat(events, events[2:], events[2:]))
		config := configFor(t, source, &memorySink{beforeSend: func(ctx context.Context, _ *change.Batch) error {
			<-ctx.Done()
			return ctx.Err()
		}})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		start := time.Now()
		if err := Run(ctx, config); err != nil || time.Since(start) != time.Minute+stopGrace {
			t.Errorf("ended after %s with %v", time.Since(start), err)
		}
		// The parser had to read its first large transaction whole, onto disk.
		if read, blocked := config.Stats.Bytes.Load(), time.Duration(config.Stats.Receive.Blocked.Load()); read > 64<<10 || blocked != time.Minute {
			t.Errorf("read %d bytes, and was blocked for %s", read, blocked)
		}
	})
}

func TestErrorsOfAllSinksEndAnIdleStream(t *testing.T) {
	source := play(recording(t)[:8])
	source.idle = true
	failing := func(err error) *memorySink {
		return &memorySink{beforeSend: func(context.Context, *change.Batch) error { return err }}
	}
	other := errors.New("other")
	if err := Run(t.Context(), configFor(t, source, failing(errCrash), &memorySink{}, failing(other))); !errors.Is(err, errCrash) || !errors.Is(err, other) {
		t.Errorf("got %v", err)
	}
}

func TestTheCheckpointStandsRightBeforeWhatCannotBeRead(t *testing.T) {
	events := recording(t)
	lastRows := len(events) - 3
	for cause, event := range map[string][]byte{
		"checksum":  append([]byte{^events[lastRows][0]}, events[lastRows][1:]...),
		"ignorable": resealed(events[lastRows], func(e []byte) { e[4] = 99 }),
		"incident":  resealed(events[lastRows], func(e []byte) { e[4] = byte(binlog.IncidentEvent) }),
		"table map": resealed(events[lastRows], func(e []byte) { e[binlog.HeaderSize]++ }),
	} {
		source, sink := play(slices.Concat(events[:lastRows], [][]byte{event})), &memorySink{}
		source.idle = true
		at := fmt.Sprintf("%s:%d", recordedFile, binary.LittleEndian.Uint32(events[lastRows-1][13:]))
		if err := Run(t.Context(), configFor(t, source, sink)); err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), at) {
			t.Errorf("got %v, want %q at %s", err, cause, at)
		}
		sink.check(t, recordedRows-1)
	}
}

func TestOffsetsPass4GiB(t *testing.T) {
	const gap = 1<<32 - 20_000 // as if the server had skipped that much by GTID
	events := recording(t)
	events = events[:len(events)-1]
	end := gap + uint64(binary.LittleEndian.Uint32(events[len(events)-1][13:]))
	for i := 3; i < len(events); i++ {
		events[i] = resealed(events[i], func(e []byte) { binary.LittleEndian.PutUint32(e[13:], binary.LittleEndian.Uint32(e[13:])+gap) })
	}
	sink := &memorySink{}
	for _, upTo := range []int{len(events) - 10, len(events)} {
		config := configFor(t, play(events[:upTo]), sink)
		config.Server.GTIDs = false
		if err := Run(t.Context(), config); err != nil {
			t.Fatal(err)
		}
	}
	sink.check(t, recordedRows)
	if sink.held().Position.Offset != end {
		t.Errorf("ended at %s, want %d", sink.held().Position, end)
	}
}

// FuzzEvents damages one event, and gives it a valid checksum.
func FuzzEvents(f *testing.F) {
	events := recording(f)[:60]
	for i := range events {
		f.Add(uint8(i), uint16(binlog.HeaderSize+i%12), byte(0xFF))
	}
	f.Fuzz(func(t *testing.T, which uint8, offset uint16, value byte) {
		damaged, i := slices.Clone(events), int(which)%len(events)
		damaged[i] = resealed(events[i], func(e []byte) { e[int(offset)%len(e)] = value })
		config := configFor(t, play(damaged), &memorySink{})
		config.Destinations[0].Sink = discard{}
		if err := Run(t.Context(), config); err != nil && !strings.Contains(err.Error(), "at ") {
			t.Errorf("an error with no position: %v", err)
		}
	})
}

type discard struct{}

func (discard) NewEncoder() change.Encoder                 { return discard{} }
func (discard) Encode(*change.Event, *change.Buffer) error { return nil }
func (discard) Send(context.Context, *change.Batch) error  { return nil }

// repeated returns the workload with its last transaction, of one row, many times over.
func repeated(t testing.TB, times int) [][]byte {
	events := recording(t)
	events = events[:len(events)-1]
	last := slices.Clone(events[len(events)-5:])
	end := binary.LittleEndian.Uint32(last[4][13:])
	for range times {
		for i, event := range last {
			end += uint32(len(event))
			last[i] = resealed(event, func(e []byte) {
				binary.LittleEndian.PutUint32(e[13:], end)
				if i == 0 {
					number := e[binlog.HeaderSize+17:]
					binary.LittleEndian.PutUint64(number, binary.LittleEndian.Uint64(number)+1)
				}
			})
		}
		events = append(events, last...)
	}
	return events
}

func runRepeated(t testing.TB, events [][]byte) {
	config := configFor(t, play(events), &memorySink{})
	config.Buffer, config.Destinations[0].Sink = 32<<20, discard{}
	if err := Run(t.Context(), config); err != nil {
		t.Fatal(err)
	}
}

func TestTransactionsAllocateNothing(t *testing.T) {
	const more = 50_000
	few, many := repeated(t, 0), repeated(t, more)
	base := testing.AllocsPerRun(1, func() { runRepeated(t, few) })
	// What remains is for each run and batch, and for buffers that grow once.
	if each := (testing.AllocsPerRun(1, func() { runRepeated(t, many) }) - base) / more; each > 0.2 {
		t.Errorf("%.2f allocations for each transaction", each)
	}
}

func BenchmarkOneRowTransactions(b *testing.B) {
	events := repeated(b, b.N)
	b.ReportAllocs()
	b.ResetTimer()
	runRepeated(b, events)
}
