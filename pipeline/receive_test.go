package pipeline

import (
	"fmt"
	"reflect"
	"slices"
	"testing"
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
