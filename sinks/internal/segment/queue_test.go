package segment

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// expectDrain empties q in the smallest steps. Only the checkpoints of batches without
// records may be skipped.
func expectDrain(t *testing.T, q *Queue, want ...*change.Batch) {
	t.Helper()
	for len(want) > 0 {
		got, err := q.Next(1)
		must(t, err)
		n := slices.IndexFunc(want, func(b *change.Batch) bool { return got != nil && b.Checkpoint.Seq == got.Checkpoint.Seq }) + 1
		if n == 0 || !slices.Equal(valuesOf(got), valuesOf(want[:n]...)) {
			t.Fatalf("got %+v, want batch %d", got, want[0].Checkpoint.Seq)
		}
		expectCheckpoint(t, got.Checkpoint, want[n-1].Checkpoint)
		must(t, q.Drained())
		want = want[n:]
	}
	if got, err := q.Next(1); got != nil || err != nil || q.Base() != nil || q.Tail() != nil || q.Size() != 0 {
		t.Fatalf("the queue is not empty: %+v, %v", got, err)
	}
}

func TestQueueCreatesNothingUntilUsed(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "queue")
	q := newQueue(t, osDisk{}, dir, 1<<20)
	expectDrain(t, q)
	must(t, errors.Join(q.Drained(), q.Clear(), q.Close()))
	if err := q.Append(nil, batchOf(1)); !errors.Is(err, ErrClosed) {
		t.Errorf("Append after Close: %v", err)
	}
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the directory: %v", err)
	}
}

func TestBatchesOfAnotherWriterAreRefused(t *testing.T) {
	dump, queue := t.TempDir(), t.TempDir()
	late := newQueue(t, &hookedDisk{}, queue, 1<<20)
	l, q := newLog(t, &hookedDisk{}, dump, 1<<20), newQueue(t, &hookedDisk{}, queue, 1<<20)
	must(t, errors.Join(l.Append("", batchOf(1)), l.Close(), q.Append(nil, batchOf(1, "a")), q.Close()))

	_, dumpAsQueue := OpenQueue(dump, owner, 1<<20)
	_, queueAsDump := OpenLog(queue, Options{})
	_, otherOwner := OpenQueue(queue, "another", 1<<20)
	for i, err := range []error{dumpAsQueue, queueAsDump, otherOwner, late.Append(nil, batchOf(2, "b"))} {
		if err == nil || !strings.Contains(err.Error(), "its own directory") {
			t.Errorf("case %d: got %v", i, err)
		}
	}
	must(t, late.Clear())
	q = newQueue(t, &hookedDisk{}, queue, 1<<20)
	expectDrain(t, q, batchOf(1, "a"))
	must(t, q.Close())

	q, err := OpenQueue(queue, "another", 1<<20) // any owner may open an empty queue
	must(t, err)
	must(t, q.Close())
}

func TestQueueFull(t *testing.T) {
	const maxSize = 16 << 10
	dir := t.TempDir()
	q := newQueue(t, &hookedDisk{}, dir, maxSize)
	var held []*change.Batch
	for n := 1; ; n++ {
		b := batchOf(n, "a", "b", "c", "d", "e")
		if err := q.Append(nil, b); errors.Is(err, ErrFull) {
			break
		} else {
			must(t, err)
		}
		held = append(held, b)
	}
	size := q.Size()
	held = append(held, batchOf(100))
	must(t, q.Append(nil, batchOf(100)))
	if size > maxSize || size < maxSize*7/8 || q.Size() != size {
		t.Errorf("full at %d bytes, and %d after an empty batch", size, q.Size())
	}
	expectNoLeftovers(t, dir)
	_, err := q.Next(maxSize / 4)
	must(t, errors.Join(err, q.Drained()))
	held = append(held[q.Base().Seq:], batchOf(101, "a", "b", "c", "d", "e"))
	must(t, q.Append(nil, held[len(held)-1]))
	expectValues(t, dir, Filter{}, valuesOf(held...))
	expectDrain(t, q, held...)
}

func TestQueueAgainstAModel(t *testing.T) {
	for seed := range uint64(8) {
		random, dir := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
		q := newQueue(t, &hookedDisk{}, dir, 128<<10)
		all := []*change.Batch{defining(batchOf(0), nil, map[string]string{"0": "first"})} // by Seq
		base := 0
		for range 200 {
			tail := all[len(all)-1].Checkpoint
			switch step := random.IntN(20); {
			case step < 11:
				b := defining(batchOf(len(all), []string{"a", "", "b"}[:random.IntN(4)]...), tail.Definitions, nil)
				b.Checkpoint.Snapshot = fmt.Append(nil, len(all))
				if step < 3 {
					defining(b, tail.Definitions, map[string]string{fmt.Sprint(step): []string{"", "x", "y"}[random.IntN(3)]})
				}
				must(t, q.Append(tail, b))
				all = append(all, b)
			case step < 18:
				got, err := q.Next(random.IntN(1500))
				must(t, err)
				if got == nil {
					break
				}
				again, err := q.Next(1 << 20)
				must(t, err)
				expectCheckpoint(t, again.Checkpoint, all[got.Checkpoint.Seq].Checkpoint)
				if want := valuesOf(all[base+1 : got.Checkpoint.Seq+1]...); !slices.Equal(valuesOf(again), want) {
					t.Fatalf("seed %d: got %v, want %v", seed, valuesOf(again), want)
				}
				if step < 16 {
					must(t, q.Drained())
					base = int(got.Checkpoint.Seq)
				}
			case step < 19:
				must(t, q.Close())
				q = newQueue(t, &hookedDisk{}, dir, 128<<10)
				if q.Base() != nil {
					base = min(base, int(q.Base().Seq))
				}
			default:
				must(t, q.Clear())
				base = len(all) - 1
			}
			if base == len(all)-1 {
				expectDrain(t, q)
			} else {
				expectCheckpoint(t, q.Base(), all[base].Checkpoint)
				expectCheckpoint(t, q.Tail(), all[len(all)-1].Checkpoint)
			}
		}
	}
}

func TestQueueDrainsAndIsReadBesideAWriter(t *testing.T) {
	const batches = 300
	dir := t.TempDir()
	q := newQueue(t, &hookedDisk{}, dir, 1<<20)
	must(t, q.Append(nil, batchOf(0)))
	appended := make(chan struct{}, batches)
	var group errgroup.Group
	var got, want []string
	group.Go(func() error {
		defer close(appended)
		for n := 1; n <= batches; n++ {
			b := batchOf(n, "a", "b")
			want = append(want, valuesOf(b)...)
			if err := q.Append(nil, b); err != nil {
				return err
			}
			appended <- struct{}{}
		}
		return nil
	})
	group.Go(func() error {
		for range batches {
			if _, err := tryRead(t, dir, Filter{}); err != nil {
				return err
			}
		}
		return nil
	})
	for range appended {
		b, err := q.Next(1)
		must(t, err)
		if b != nil {
			got = append(got, valuesOf(b)...)
			must(t, q.Drained())
		}
	}
	must(t, group.Wait())
	if !slices.Equal(got, want) {
		t.Errorf("drained %d of %d values", len(got), len(want))
	}
}
