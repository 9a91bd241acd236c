package pipeline

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// A block is verified in one pass, and must end just where a check of each event would end it.
func TestABlockEndsBeforeItsDamagedEvent(t *testing.T) {
	const prelude = 2 // the rotate event and the format description
	intact := recording(t)[:60]
	read := func(events [][]byte, perBlock int) (got []event, err error) {
		reader := eventReader{source: play(events)}
		for size := prelude; err == nil; size = perBlock {
			b := new(block)
			for b.err == nil && len(b.events) < size {
				reader.next(b)
			}
			reader.verify(b)
			got, err = append(got, b.events...), b.err
		}
		return got, err
	}
	whole, _ := read(intact, 1)
	for i := prelude; i < len(intact); i++ {
		for _, offset := range []int{0, 9, len(intact[i]) / 2, len(intact[i]) - 1} {
			damaged := slices.Clone(intact)
			damaged[i] = slices.Clone(intact[i])
			damaged[i][offset] ^= 0x10
			_, want := read(damaged, 1)
			if got, err := read(damaged, 16); !reflect.DeepEqual(got, whole[:i]) || fmt.Sprint(err) != fmt.Sprint(want) {
				t.Fatalf("event %d, byte %d: %d events and %v, want %v", i, offset, len(got), err, want)
			}
		}
	}
}

// trickle has one event at a time, so that the parser never sees a commit coming.
type trickle struct{ *playback }

func (trickle) Buffered() bool { return false }

// Rows that are followed by their commit in the same block bypass the transaction buffer's memory.
func TestEventsAreTheSameHoweverBlocksFall(t *testing.T) {
	describe := func(source Source, held *change.Checkpoint, buffer int64) (events []string, end *change.Checkpoint) {
		sink := &memorySink{beforeEncode: func(e *change.Event) error {
			events = append(events, fmt.Sprint(e.Op, *e.Tx, e.Row, e.Last, e.Origin, e.TableName(), e.Before, e.After))
			return nil
		}}
		sink.stored, _ = json.Marshal(held)
		config := configFor(t, source, sink)
		config.Workers, config.Buffer = 1, buffer
		if err := Run(t.Context(), config); err != nil {
			t.Fatal(err)
		}
		end = sink.held()
		end.Seq, end.FirstSeq = 0, 0 // they count runs too
		return events, end
	}
	events := recording(t)
	_, midway := describe(play(events[:len(events)/2]), new(memorySink).held(), 1<<20)
	for _, held := range []*change.Checkpoint{new(memorySink).held(), midway} {
		for _, buffer := range []int64{64 << 10, 32 << 20} {
			want, wantEnd := describe(trickle{play(events)}, held, buffer)
			got, end := describe(play(events), held, buffer)
			if len(want) == 0 || !slices.Equal(got, want) || !reflect.DeepEqual(end, wantEnd) {
				t.Errorf("from %s with %d bytes: %d events up to %+v, want %d up to %+v",
					held.Position, buffer, len(got), end, len(want), wantEnd)
			}
		}
	}
}
