package verify

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
)

// entryOf reads "e0:ab": the phase's letter, the partition, and a letter for each
// column's value, with ? for unknown and = for unchanged. A capital phase is another writer's.
func entryOf(text string) entry {
	e := entry{phase: phase(strings.IndexByte("esmESM", text[0]) % 3), partition: int32(text[1] - '0')}
	if text[0] < 'a' {
		e.producer = -1
	}
	for _, letter := range text[3:] {
		if special := strings.IndexRune("?=", letter); special >= 0 {
			letter = rune(special)
		}
		e.row = e.row.append(digest(letter))
	}
	return e
}

var ownZero = ownership{producers: map[int64]bool{0: true}}

func TestHistory(t *testing.T) {
	for script, want := range map[string]outcome{
		"e0:ab s0:ab":                   agrees,
		"e0:ab e0:":                     agrees,
		"e0:ab e0:=c s0:ac":             agrees,
		"e0:a? s0:ab":                   agrees,
		"e0:ab s0:ab m0:cd m0:":         agrees,
		"e0:ab s0:cd m0:cd m0:ef":       agrees,
		"e0:ab m0: m0:cd":               agrees,
		"m0:ab":                         agrees,
		"e0:ab e1:":                     agrees,
		"e0:ab e1: s0:ab":               agrees,
		"s0:ab":                         missing,
		"e0:ab e0: s0:ab":               missing,
		"e0:ab":                         extra,
		"e0:ab e0:cd s0:ab":             stale,
		"e0:ab e0:=c s0:xc":             stale,
		"e0:ab e0: e0:?c s0:xd":         stale,
		"e0:ab s0:xc m0:=c m0:=d":       stale,
		"e0:ab s0:xy m0:cd":             unsettled,
		"e0:ab s0:ax m0:=c":             unsettled,
		"e0:ab s0:ab s0:cd":             ambiguous,
		"e0:ab s0:ab s0:cd m0: m0:cd":   agrees,
		"e0:ab e1:cd s0:ef":             stale,
		"e0:ab e0: e1:cd e1: s0:cd":     missing,
		"e0:ab s0:xb m0: m0:cb m0:=d":   unsettled,
		"e0:ab e0:cd e0:ab s0:ab m0:cd": agrees,

		"E0:ab":             unowned,
		"e0:ab E0:cd":       unowned,
		"e0:ab E1:cd":       unowned,
		"E0:ab M0:cd":       unowned,
		"e0:ab M0:cd":       unowned,
		"E0:ab e0:cd":       extra,
		"e0:ab E0:":         agrees,
		"E0:ab s0:ab":       agrees,
		"E0:ab s0:cd":       stale,
		"E0:ab s0:xy M0:cd": stale,
		"e0:ab E0: s0:ab":   missing,
	} {
		var h history
		for text := range strings.FieldsSeq(script) {
			h.add(parseEntry(entryOf(text).append(nil)))
		}
		if got := h.outcome(ownZero); got != want {
			t.Errorf("%s: outcome %d, want %d", script, got, want)
		}
	}
}

func TestSpillKeepsOrderWithinItsBudget(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	const keys = 60_000
	s := newSpill()
	for _, text := range []string{"e0:ab", "e0:cd", "e0:=e", "s0:ce"} {
		for key := range keys {
			if err := s.add(fmt.Append(nil, key), entryOf(text).append(nil)); err != nil {
				t.Fatal(err)
			}
		}
	}
	if names, _ := os.ReadDir(dir); s.piles[0].file == nil || len(names) > 0 {
		t.Errorf("want files without names, got %v and %v", s.piles[0].file, names)
	}
	const budget = 100 * keyOverhead
	if err := s.piles[0].fold(budget, nil); !errors.Is(err, errFull) {
		t.Fatalf("a pile beyond the budget: %v", err)
	}
	seen := map[string]bool{}
	err := s.fold(t.Context(), budget, func(key string, h *history) error {
		if seen[key] || h.outcome(ownZero) != agrees || len(h.live) == 0 {
			return fmt.Errorf("key %s came twice, or with the history %+v", key, h)
		}
		seen[key] = true
		return nil
	})
	if err != nil || len(seen) != keys {
		t.Errorf("%d keys, error %v", len(seen), err)
	}
}
