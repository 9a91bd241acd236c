package statetopic

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// readGolden reads lines of a key, a tab and a value.
func readGolden(t testing.TB) map[string][]byte {
	text, err := os.ReadFile("testdata/state-v1.txt")
	must(t, err)
	values := map[string][]byte{}
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "\t")
		values[key] = []byte(value)
	}
	return values
}

func TestStateVersion1(t *testing.T) {
	golden := readGolden(t)
	s, err := decodeState(golden)
	must(t, err)
	got := fmt.Sprintln(s.checkpoint.Position, s.checkpoint.GTIDs, s.checkpoint.Seq, maps.Collect(s.Definitions().Since(nil)),
		byTopic(s.offsets, s.offsets), s.topics["s.shop.orders"].Partitions, s.garbage, s.doubtful)
	const want = "binlog.000003:912 3e11fa47-71ca-11e1-9e33-c80aa9429562:1-42 48213 map[shop/orders:altered] " +
		"map[s.shop.orders:map[0:17 1:5]] 2 [definition/000000000001/shop/orders] map[unfinished:true]\n"
	if got != want {
		t.Errorf("got  %swant %s", got, want)
	}

	s.generation--
	clear(s.doubtful)
	entries, err := s.Advance(s.checkpoint)
	must(t, err)
	if written := entries[len(entries)-1].Value; string(written) != string(golden[checkpointKey]) {
		t.Errorf("the checkpoint is now written as %s", written)
	}
}

// Without transactions a commit can end after any of its records.
func TestStateIsWholeWhereverACommitIsCutOff(t *testing.T) {
	dice := rand.New(rand.NewPCG(1, 2))
	values := map[string][]byte{claimKey: []byte(`{"version":1,"id":"x"}`)}
	s, err := decodeState(values)
	must(t, err)
	var committed *change.Definitions
	for seq := range uint64(2000) {
		changes := map[string]string{}
		for range dice.IntN(4) {
			changes[fmt.Sprint("t", dice.IntN(5))] = []string{"", "a", "b", "c"}[dice.IntN(4)]
		}
		next := &change.Checkpoint{Position: change.Position{File: "binlog.000001"}, Seq: seq, Definitions: committed.With(changes)}
		entries, err := s.Advance(next)
		must(t, err)
		cut := dice.IntN(3) == 0
		if cut {
			entries = entries[:dice.IntN(len(entries))]
		} else {
			committed = next.Definitions
		}
		for _, e := range entries {
			values[e.Key] = e.Value
			if e.Value == nil {
				delete(values, e.Key)
			}
		}
		read, err := decodeState(values)
		must(t, err)
		for name := range read.Definitions().Since(committed) {
			t.Fatalf("commit %d: %s is %q, want %q", seq, name, read.Definitions().Get(name), committed.Get(name))
		}
		if cut {
			s = read
		}
		if len(values) > 17 {
			t.Fatalf("commit %d: five definitions take %d keys", seq, len(values))
		}
	}
}

// A replica that was down can miss any tombstone, and then become the leader.
func TestStateIsWholeWithoutTombstones(t *testing.T) {
	dice := rand.New(rand.NewPCG(3, 4))
	leader := map[string][]byte{claimKey: []byte(`{"version":1,"id":"x"}`)}
	replica := maps.Clone(leader)
	s, err := decodeState(leader)
	must(t, err)
	var committed *change.Definitions
	for seq := range uint64(150) {
		changes := map[string]string{fmt.Sprint("t", dice.IntN(5)): []string{"", "a", "b"}[dice.IntN(3)]}
		for name := range committed.Since(nil) {
			if strings.HasPrefix(name, "temporary") {
				changes[name] = ""
			}
		}
		for i := range 25 {
			changes[fmt.Sprint("temporary", seq, "_", i)] = "text"
		}
		next := &change.Checkpoint{Position: change.Position{File: "binlog.000001"}, Seq: seq, Definitions: committed.With(changes)}
		entries, err := s.Advance(next)
		must(t, err)
		cut := dice.IntN(5) == 0
		if cut {
			entries = entries[:dice.IntN(len(entries))]
		} else {
			committed = next.Definitions
		}
		for _, e := range entries {
			if e.Value == nil {
				delete(leader, e.Key)
			} else {
				leader[e.Key], replica[e.Key] = e.Value, e.Value
			}
		}
		read, err := decodeState(replica)
		must(t, err)
		for name := range read.Definitions().Since(committed) {
			t.Fatalf("commit %d: the replica has %s as %q, want %q", seq, name, read.Definitions().Get(name), committed.Get(name))
		}
		if cut {
			s, err = decodeState(leader)
			must(t, err)
		}
		if len(leader) > keptRemovals+200 {
			t.Fatalf("commit %d: the topic has %d keys", seq, len(leader))
		}
	}
}

func FuzzDecodeState(f *testing.F) {
	golden := readGolden(f)
	for key, value := range golden {
		f.Add(key, value)
	}
	f.Fuzz(func(t *testing.T, key string, value []byte) {
		values := maps.Clone(golden)
		values[key] = value
		if s, err := decodeState(values); err == nil && s.checkpoint == nil {
			t.Fatal("a damaged state reads as a fresh start")
		}
	})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
