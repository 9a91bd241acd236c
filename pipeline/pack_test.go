package pipeline

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// packingSink is a wordySink whose rows are packed. Only DDL stays a Record, with all after it in its part.
type packingSink struct {
	*wordySink
	packed *int
}

func (packingSink) NewPacker() change.Packer { return copyingPacker{} }

func (s packingSink) Send(ctx context.Context, batch *change.Batch) error {
	*s.packed += batch.Len() - len(batch.Records)
	batch.Unpack()
	return s.wordySink.Send(ctx, batch)
}

type copyingPacker struct{}

func (copyingPacker) Pack(out *change.Buffer) bool {
	if len(out.Records) < 3 || slices.ContainsFunc(out.Records, func(r change.Record) bool { return r.Op == change.DDL }) {
		return false
	}
	if out.Pack == nil {
		out.Pack = new(copyPack)
	}
	pack := out.Pack.(*copyPack)
	for _, r := range out.Records {
		r.Key, r.Value = nil, bytes.Clone(r.Value)
		*pack = append(*pack, r)
	}
	clear(out.Bytes)
	out.Records, out.Bytes = out.Records[:0], out.Bytes[:0]
	return true
}

func (p copyingPacker) Seal(out *change.Buffer) { p.Pack(out) }

// copyPack counts each record as a kilobyte.
type copyPack []change.Record

func (p *copyPack) Len() int                                { return len(*p) }
func (p *copyPack) Size() (filled, held int)                { return len(*p) << 10, len(*p) << 10 }
func (p *copyPack) First() (change.Op, *change.Transaction) { return (*p)[0].Op, (*p)[0].Tx }
func (p *copyPack) Tallies() []change.Tally                 { return nil }
func (p *copyPack) Reset()                                  { *p = (*p)[:0] }

func (p *copyPack) AppendRecords(dst []change.Record) []change.Record { return append(dst, *p...) }

// packingConfig packs for the first sink only.
func packingConfig(t *testing.T, buffer int64, packed *int, sinks ...*memorySink) Config {
	config := wordyConfig(t, play(recording(t)), 100, new(gauge), sinks...)
	config.Destinations[0].Sink = packingSink{config.Destinations[0].Sink.(*wordySink), packed}
	config.Buffer, config.Workers = buffer, 3
	return config
}

func TestAFailureTakesItsTransactionOutOfAPack(t *testing.T) {
	for failing, wantRows := range map[uint64]int{2: 1, 10: 4, 3003: 4, 4003: 3004, 5003: 4004, 5004: 5004} {
		sinks, packed := []*memorySink{{}, {beforeEncode: func(e *change.Event) error {
			if e.Table != nil && numberOf(e) == failing {
				return errRefused
			}
			return nil
		}}}, 0
		if err := Run(t.Context(), packingConfig(t, 32<<20, &packed, sinks...)); !errors.Is(err, errRefused) {
			t.Fatalf("row %d: got %v", failing, err)
		}
		for _, sink := range sinks {
			sink.check(t, wantRows)
		}
		if wantRows > 3000 && packed < 2900 {
			t.Errorf("only %d of %d rows were packed", packed, wantRows)
		}
	}
}

// The sinks crash at different batches, so that the one with packs is sometimes ahead and sometimes behind.
func TestPackedRowsAreDeliveredOnceAcrossCrashes(t *testing.T) {
	sinks, packed, restarts := []*memorySink{{}, {}}, 0, 0
	for err := errCrash; err != nil; restarts++ {
		for i, sink := range sinks {
			batches := 1 + (restarts+i)%2
			sink.beforeSend = func(context.Context, *change.Batch) error {
				batches--
				if batches < 0 {
					return errCrash
				}
				return nil
			}
		}
		if err = Run(t.Context(), packingConfig(t, 1<<20, &packed, sinks...)); err != nil && !errors.Is(err, errCrash) {
			t.Fatal(err)
		}
	}
	for _, sink := range sinks {
		sink.check(t, recordedRows)
	}
	if restarts < 10 || packed < recordedRows/2 {
		t.Errorf("only %d restarts, and %d packed rows", restarts, packed)
	}
}
