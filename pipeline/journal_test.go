package pipeline

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// For its keys, a replay must record the same as a window that was open the whole time.
func TestJournalReplaysAsAWindowNotes(t *testing.T) {
	const readers, keys, limit = DestinationSet(0b11), 40, 16
	for seed := range uint64(50) {
		dice := rand.New(rand.NewPCG(seed, 0))
		j := newJournal(t.TempDir(), limit, 0)
		log := j.logOf(change.TableName{Database: "shop", Name: "t"})
		newWindow := func() *Window { return &Window{readers: readers, room: math.MaxInt, imageRoom: math.MaxInt} }
		live, since := newWindow(), 1+dice.Uint64N(500)
		r := replay{notes: newWindow(), since: since, keys: map[string]struct{}{}}
		for key := range byte(keys / 2) {
			r.keys[string([]byte{key})] = struct{}{}
		}
		for clock := uint64(1); clock <= 600; clock++ {
			c := randomChange(dice, keys)
			took := []DestinationSet{readers, readers, readers, 0b01}[dice.IntN(4)]
			j.record(log, clock, c, took, 0, readers)
			if err := j.flushIfFull(); err != nil {
				t.Fatal(err)
			}
			j.mark(clock, change.GTIDSet{})
			if clock <= since {
				j.forget(clock)
				continue
			}
			live.note(c, took, 0)
			if dice.IntN(20) == 0 || clock == 600 {
				if err := r.run(slices.Clone(log.blocks)); err != nil {
					t.Fatal(err)
				}
			}
		}
		for key := range r.keys {
			got, want := r.notes.changed[key], live.changed[key]
			if got.took != want.took || got.whole != want.whole || got.removed != want.removed || got.gone != want.gone ||
				got.incomplete != want.incomplete || !slices.EqualFunc(got.image, want.image, change.Value.Equal) {
				t.Fatalf("seed %d, key %x: replayed %+v, want %+v", seed, key, got, want)
			}
		}
		if len(r.notes.changed) > len(r.keys) || j.inMemory > limit {
			t.Errorf("seed %d: %d keys are noted, and %d bytes are in memory", seed, len(r.notes.changed), j.inMemory)
		}
		j.forget(600)
		if len(j.files)+len(log.blocks) > 0 {
			t.Errorf("seed %d: %d files and %d blocks outlive their last mark", seed, len(j.files), len(log.blocks))
		}
		j.close()
	}
}

func randomChange(dice *rand.Rand, keys int) *rowChange {
	image := []change.Value{{State: change.Present, Num: dice.Uint64()}, {State: change.Present, Data: []byte{byte(dice.Uint32())}}}
	key := []byte{byte(dice.IntN(keys))}
	c := &rowChange{before: image, after: image, oldKey: key, newKey: key, whole: dice.IntN(4) > 0}
	if !c.whole {
		image[dice.IntN(2)] = change.Value{State: change.Absent}
	}
	switch dice.IntN(6) {
	case 0:
		c.before = nil
	case 1:
		c.after = nil
	case 2:
		c.newKey = []byte{byte(dice.IntN(keys))}
	}
	return c
}
