package pipeline

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

type filtered struct {
	allButHidden
	conditions []*Condition
}

func (f filtered) Conditions(change.TableName) []*Condition { return f.conditions }
func (filtered) SkipsUnchanged() bool                       { return true }

// The filter drops whole transactions, the beginning and the end of the large one, and
// some rows of most events. Formats rely on the marks of the first and the last row.
func TestFilteredRowsComeOnceAndAreMarked(t *testing.T) {
	condition, err := ParseCondition("test", "n % 3 <> 0 AND n NOT BETWEEN 4 AND 500 AND n NOT BETWEEN 1900 AND 3500")
	if err != nil {
		t.Fatal(err)
	}
	var want []uint64
	for n := range uint64(recordedRows) {
		if n%3 != 0 && (n < 4 || n > 500) && (n < 1900 || n > 3500) {
			want = append(want, n)
		}
	}
	type mark struct {
		n, inTx uint64
		last    bool
	}
	events := recording(t)
	for seed := range uint64(4) {
		dice := rand.New(rand.NewPCG(seed, 0))
		var mu sync.Mutex
		marks := map[change.Position][]mark{}
		sink := &memorySink{beforeEncode: func(e *change.Event) error {
			mu.Lock()
			defer mu.Unlock()
			if e.Table != nil {
				marks[e.Tx.Position] = append(marks[e.Tx.Position], mark{numberOf(e), e.Origin.InTx, e.Last})
			}
			return nil
		}}
		for err := errCrash; err != nil; {
			batches := dice.IntN(4)
			sink.beforeSend = func(context.Context, *change.Batch) error {
				batches--
				if batches < 0 {
					return errCrash
				}
				return nil
			}
			config := configFor(t, play(events), sink)
			config.Workers, config.Filter = 1+dice.IntN(4), filtered{conditions: []*Condition{condition}}
			if err = Run(t.Context(), config); err != nil && !errors.Is(err, errCrash) {
				t.Fatalf("seed %d: %v", seed, err)
			}
		}
		if !slices.EqualFunc(sink.messages, want, func(m message, n uint64) bool { return m.N == n }) {
			t.Errorf("seed %d: the %d rows are not the %d that match", seed, len(sink.messages), len(want))
		}
		for position, rows := range marks {
			slices.SortFunc(rows, func(a, b mark) int { return cmp.Compare(a.n, b.n) })
			rows = slices.Compact(rows) // after a crash, some rows are encoded again
			for i, row := range rows {
				if row.inTx != uint64(i) || row.last != (i == len(rows)-1) {
					t.Fatalf("seed %d: row %d of the %d at %s is %+v", seed, i, len(rows), position, row)
				}
			}
		}
	}
}
