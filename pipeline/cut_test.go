package pipeline

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// The expected state is that of a stream whose binlog ends before the transaction.
func TestACutBatchEndsRightBeforeItsTransaction(t *testing.T) {
	events, refusals := recording(t), 0
	for i, tx := range transactionsOf(events) {
		run := func(events [][]byte, sink *memorySink) error {
			config := configFor(t, play(events), sink)
			config.Buffer, config.Workers, config.Copier = 64<<20, 1+i%3, new(moveCounter)
			config.Server.GTIDs = i%4 != 3
			return Run(t.Context(), config)
		}
		want := &memorySink{}
		if err := run(events[:tx.event], want); err != nil {
			t.Fatal(err)
		}
		sink := &memorySink{beforeSend: func(_ context.Context, batch *change.Batch) error {
			refused := slices.IndexFunc(batch.Records, func(r change.Record) bool { return isChange(r) && r.Tx.Position == tx.position })
			if refused < 0 {
				return nil
			}
			if cut := batch.CutBefore(refused); cut != nil {
				return cut
			}
			return errRefused
		}}
		if err := run(events, sink); err == nil { // it has no records
			continue
		} else if !errors.Is(err, errRefused) {
			t.Fatal(err)
		}
		refusals++
		if got, want := place(t, sink), place(t, want); got != want {
			t.Fatalf("a refusal at %s leaves\n%s\nwant\n%s", tx.position, got, want)
		}
	}
	if refusals != 11 {
		t.Errorf("%d refusals were tried", refusals)
	}
}

func TestBatchesThatAreCutEverywhereDeliverEachRowOnce(t *testing.T) {
	events := recording(t)
	for _, buffer := range []int64{64 << 10, 64 << 20} {
		sends := 0
		cutting := &memorySink{beforeSend: func(_ context.Context, batch *change.Batch) error {
			for i := range slices.Backward(batch.Records) {
				if cut := batch.CutBefore(i); cut != nil {
					return cut
				}
			}
			sends++
			if sends%5 == 0 {
				return errCrash
			}
			return nil
		}}
		whole := &memorySink{}
		for err := errCrash; err != nil; {
			config := configFor(t, play(events), cutting, whole)
			config.Buffer = buffer
			if err = Run(t.Context(), config); err != nil && !errors.Is(err, errCrash) {
				t.Fatal(err)
			}
		}
		cutting.check(t, recordedRows)
		whole.check(t, recordedRows)
	}
}
