package pipeline

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// wordySink is a memorySink whose messages are far larger than their rows. It counts
// the bytes that are encoded and not yet sent.
type wordySink struct {
	*memorySink
	padding []byte
	unsent  *gauge
}

type gauge struct {
	mu        sync.Mutex
	now, peak int64
}

func (g *gauge) add(bytes int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.now += int64(bytes)
	g.peak = max(g.peak, g.now)
}

// wordyConfig makes each row's message longer by the given number of bytes.
func wordyConfig(t testing.TB, source Source, padding int, unsent *gauge, sinks ...*memorySink) Config {
	config := configFor(t, source, sinks...)
	for i, sink := range sinks {
		config.Destinations[i].Sink = &wordySink{sink, make([]byte, padding), unsent}
	}
	return config
}

func (s *wordySink) NewEncoder() change.Encoder { return s }

func (s *wordySink) Encode(e *change.Event, out *change.Buffer) error {
	if err := s.memorySink.Encode(e, out); err != nil || e.Table == nil {
		return err
	}
	start := len(out.Bytes)
	out.Bytes = append(out.Bytes, s.padding...)
	out.Records[len(out.Records)-1].Key = out.Bytes[start:]
	s.unsent.add(len(s.padding))
	return nil
}

func (s *wordySink) Send(ctx context.Context, batch *change.Batch) error {
	if err := s.memorySink.Send(ctx, batch); err != nil {
		return err
	}
	for _, record := range batch.Records {
		s.unsent.add(-len(record.Key))
	}
	return nil
}

func slowSend(context.Context, *change.Batch) error {
	time.Sleep(100 * time.Millisecond)
	return nil
}

// One binlog event alone comes to more than the buffer. Workers stall at random, so
// they finish in any order; synctest fails the test if all wait for each other.
func TestEncodedBytesAreBoundedWhateverTheOrderOfWorkers(t *testing.T) {
	const buffer = 1 << 20
	events := recording(t)
	for seed := range uint64(4) {
		synctest.Test(t, func(t *testing.T) {
			stalls := rand.New(rand.NewPCG(seed, 0)).Perm(recordedRows)
			sink := &memorySink{beforeSend: slowSend, beforeEncode: func(e *change.Event) error {
				if e.Table != nil && stalls[numberOf(e)] < 100 {
					time.Sleep(time.Duration(stalls[numberOf(e)]) * 20 * time.Millisecond)
				}
				return nil
			}}
			var unsent gauge
			config := wordyConfig(t, play(events), 10<<10, &unsent, sink)
			config.Buffer, config.Workers = buffer, []int{1, 2, 16, 16}[seed]
			if err := Run(t.Context(), config); err != nil {
				t.Fatal(err)
			}
			sink.check(t, recordedRows)
			if unsent.peak > buffer*5/4 {
				t.Errorf("seed %d: %d encoded bytes were held at once, with a buffer of %d", seed, unsent.peak, buffer)
			}
		})
	}
}

// Every batch is followed by a crash, so each checkpoint inside a run is resumed from.
func TestCheckpointsInsideARunAreExact(t *testing.T) {
	events := recording(t)
	for _, gtids := range []bool{true, false} {
		sinks, restarts := []*memorySink{{}, {}}, 0
		for err := errCrash; err != nil; restarts++ {
			for i, sink := range sinks {
				batches := 1 + i*(restarts%3)
				sink.beforeSend = func(context.Context, *change.Batch) error {
					batches--
					if batches < 0 {
						return errCrash
					}
					return nil
				}
			}
			config := wordyConfig(t, play(events), 2<<10, new(gauge), sinks...)
			config.Buffer, config.Workers, config.Server.GTIDs = 2<<20, 3, gtids
			if err = Run(t.Context(), config); err != nil && !errors.Is(err, errCrash) {
				t.Fatal(err)
			}
		}
		for _, sink := range sinks {
			sink.check(t, recordedRows)
		}
		if restarts < 10 {
			t.Errorf("only %d restarts", restarts)
		}
	}
}

// The failing transaction fits a batch, and has filled several parts by then.
func TestAFailureInALaterPartTakesBackItsTransaction(t *testing.T) {
	events := recording(t)
	for failing, wantRows := range map[uint64]int{2: 1, 3: 3, 3003: 4, 4003: 3004, 5003: 4004, 5004: 5004} {
		sink := &memorySink{beforeEncode: func(e *change.Event) error {
			if e.Table != nil && numberOf(e) == failing {
				return errRefused
			}
			return nil
		}}
		config := wordyConfig(t, play(events), 4<<10, new(gauge), sink)
		config.Buffer, config.Workers = 64<<20, 4
		if err := Run(t.Context(), config); !errors.Is(err, errRefused) || errors.Is(err, ErrUndelivered) {
			t.Fatalf("row %d: got %v", failing, err)
		}
		sink.check(t, wantRows)
		sink.beforeEncode = nil
		if err := Run(t.Context(), configFor(t, play(events), sink)); err != nil {
			t.Fatal(err)
		}
		sink.check(t, recordedRows)
	}
}

// earlyWordySink pads only the messages of the workload's first large transaction.
type earlyWordySink struct{ *wordySink }

func (s earlyWordySink) NewEncoder() change.Encoder { return s }

func (s earlyWordySink) Encode(e *change.Event, out *change.Buffer) error {
	if e.Table != nil && numberOf(e) >= 3004 {
		return s.memorySink.Encode(e, out)
	}
	return s.wordySink.Encode(e, out)
}

// The later transactions are under half a batch each, and get the parts that the first has enlarged.
func TestSpareRoomInReusedPartsSplitsNoTransaction(t *testing.T) {
	for _, padding := range []int{0, 2 << 10} {
		synctest.Test(t, func(t *testing.T) {
			sink := &memorySink{}
			sink.beforeSend = func(ctx context.Context, batch *change.Batch) error {
				if batch.Checkpoint.Partial != nil && len(sink.messages) >= 3004 {
					t.Errorf("after messages of %d bytes, a transaction was split at %v", padding, batch.Checkpoint.Partial.Tables)
				}
				return slowSend(ctx, batch)
			}
			config := configFor(t, play(recording(t)), sink)
			config.Destinations[0].Sink = earlyWordySink{&wordySink{sink, make([]byte, padding), new(gauge)}}
			config.Buffer, config.Workers = 2<<20, 2
			if err := Run(t.Context(), config); err != nil {
				t.Fatal(err)
			}
			sink.check(t, recordedRows)
		})
	}
}

// chunkCopier merges one chunk of table p.d, after which its progress is 1.
type chunkCopier struct {
	moveCounter
	merged atomic.Bool
}

func (c *chunkCopier) TableMoved(_, _ change.TableName, _ DestinationSet) {}
func (c *chunkCopier) Busy() bool                                         { return !c.merged.Load() }

func TestNoBatchEndsInsideAChunk(t *testing.T) {
	const rows, padding = 500, 4 << 10
	events := recording(t)
	streamed := &memorySink{}
	if err := Run(t.Context(), configFor(t, play(events), streamed)); err != nil {
		t.Fatal(err)
	}
	var chunk []byte
	for n := range rows {
		chunk = fmt.Appendf(chunk, "\x04%d\x01x", 1000+n)
	}
	var costs []int
	copier := new(chunkCopier)
	copier.copy = func(ctx context.Context, merger *Merger) error {
		window, err := merger.Open(ctx, change.TableName{Database: "p", Name: "d"}, streamed.held())
		if err != nil {
			return err
		}
		costs = append(costs, window.Cost(len(chunk), rows))
		err = merger.Merge(ctx, window, Chunk{Rows: chunk, Count: rows, End: streamed.held(), Accept: func() DestinationSet {
			copier.moves = 1
			copier.merged.Store(true)
			return 1
		}})
		costs = append(costs, window.Cost(len(chunk), rows))
		return err
	}
	var read int
	sink := &memorySink{beforeSend: func(_ context.Context, batch *change.Batch) error {
		for _, record := range batch.Records {
			if record.Op == change.Read {
				read++
			}
		}
		if progress := string(batch.Checkpoint.Snapshot); progress != fmt.Sprint(read/rows) || read%rows != 0 {
			t.Errorf("progress %s after %d rows of the chunk", progress, read)
		}
		return nil
	}}
	source := play(events)
	source.idle = true
	config := wordyConfig(t, source, padding, new(gauge), sink)
	config.Buffer, config.Copier, config.Until = 1<<20, copier, streamed.held()
	if err := Run(t.Context(), config); err != nil || read != rows {
		t.Fatalf("%d rows: %v", read, err)
	}
	if costs[0] > rows*padding/16 || costs[1] < rows*padding/4 {
		t.Errorf("a chunk of %d encoded bytes costs %d before it is merged, and %d after", rows*padding, costs[0], costs[1])
	}
}

// runInPool runs a stream for each sink, until those that are not stuck have ended.
func runInPool(t *testing.T, size int64, unsent *gauge, stuck, sinks []*memorySink) {
	pool, events := NewPool(size, len(stuck)+len(sinks)), recording(t)
	ctx, cancel := context.WithCancel(t.Context())
	start := func(group *sync.WaitGroup, sinks []*memorySink) {
		for _, sink := range sinks {
			config := wordyConfig(t, play(events), 200, unsent, sink)
			config.Buffer, config.Workers, config.Pool = 16<<20, 4, pool
			group.Go(func() {
				if err := Run(ctx, config); err != nil {
					t.Error(err)
				}
			})
		}
	}
	var stuckStreams, others sync.WaitGroup
	start(&stuckStreams, stuck)
	time.Sleep(time.Second) // they take what they can
	start(&others, sinks)
	others.Wait()
	cancel()
	stuckStreams.Wait()
	for _, sink := range sinks {
		sink.check(t, recordedRows)
	}
	if lent, returned := pool.lent.Load(), pool.reserve.TryAcquire(pool.quarter); lent != 0 || !returned {
		t.Errorf("%d bytes are still lent; the reserve is returned: %v", lent, returned)
	}
}

// The largest transaction is several times a stream's share, and fits a batch.
func TestStreamsInAPoolKeepWithinItAndSplitNoTransaction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 16 << 20
		var sinks []*memorySink
		for range 30 {
			sinks = append(sinks, &memorySink{beforeSend: func(ctx context.Context, batch *change.Batch) error {
				if batch.Checkpoint.Partial != nil {
					t.Error("a transaction was split")
				}
				return slowSend(ctx, batch)
			}})
		}
		var unsent gauge
		runInPool(t, size, &unsent, nil, sinks)
		// The gauge does not count the Records, which are over half of what is held.
		if unsent.peak > size/2 {
			t.Errorf("%d encoded bytes were held at once, in a pool of %d", unsent.peak, size)
		}
	})
}

func TestStuckStreamsDoNotStarveAPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stuck []*memorySink
		for range 20 {
			stuck = append(stuck, &memorySink{beforeSend: func(ctx context.Context, batch *change.Batch) error {
				if !slices.ContainsFunc(batch.Records, func(r change.Record) bool { return r.Row > 10 }) {
					return nil
				}
				<-ctx.Done()
				return ctx.Err()
			}})
		}
		start := time.Now()
		runInPool(t, 16<<20, new(gauge), stuck, []*memorySink{{}})
		if took := time.Since(start) - stopGrace; took > time.Second+reservePatience {
			t.Errorf("the stream that was not stuck took %s", took)
		}
	})
}
