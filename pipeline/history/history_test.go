package history

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

const uuid = "3e11fa47-71ca-11e1-9e33-c80aa9429562"

var (
	update  = flag.Bool("update", false, "write testdata again")
	primary = Server{Identity: "primary", GTIDs: true}
)

// transaction returns the primary's n-th, counting from 1.
func transaction(n int) *change.Transaction {
	return &change.Transaction{Position: after(n - 1).Position, End: after(n).Position.Offset, GTID: change.GTID{Source: uuid, Number: uint64(n)}}
}

// after returns the primary's checkpoint after n transactions.
func after(n int) *change.Checkpoint {
	c := &change.Checkpoint{Server: primary.Identity, Position: change.Position{File: "binlog.000001", Offset: uint64(4 + 100*n)}}
	for i := range n {
		c.GTIDs.Add(change.GTID{Source: uuid, Number: uint64(i + 1)})
	}
	return c
}

func with(c *change.Checkpoint, definitions *change.Definitions) *change.Checkpoint {
	both := *c
	both.Definitions = definitions
	return &both
}

func open(t testing.TB, server Server, at *change.Checkpoint) *History {
	t.Helper()
	h, err := Open(server, at)
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func (h *History) set(n int, name, text string) {
	h.Commit(transaction(n), h.Tables().With(map[string]string{name: text}))
}

func texts(d *change.Definitions) map[string]string { return maps.Collect(d.Since(nil)) }

// After any sequence of operations, a history returns the definitions of the place that it names.
func TestRandomMoves(t *testing.T) {
	const length = 40
	for seed := range uint64(200) {
		dice, truth := rand.New(rand.NewPCG(seed, 0)), make([]*change.Definitions, length+1)
		for n := 1; n <= length; n++ {
			truth[n] = truth[n-1].With(map[string]string{fmt.Sprint("t", dice.IntN(4)): []string{"", "a", "b\nc"}[dice.IntN(3)]})
		}
		at, purged, streamed := 5, 0, map[int]bool{}
		h := open(t, primary, with(after(at), truth[at]))
		for range 100 {
			switch dice.IntN(10) {
			case 0:
				h = open(t, primary, with(after(at), h.Stored()))
			case 1:
				purged = min(purged+dice.IntN(3), at)
				h.Prune(after(purged))
			case 2:
				target := purged + dice.IntN(length+1-purged)
				known := h.Rewind(after(at), after(target))
				n := int(known.Position.Offset / 100)
				if !maps.Equal(texts(known.Definitions), texts(truth[n])) || streamed[target] && n != target {
					t.Fatalf("seed %d: from %d to %d, it knows %v at %d, where there was %v", seed, at, target, texts(known.Definitions), n, texts(truth[n]))
				}
				h.Jump(known, with(after(target), truth[target]))
				maps.DeleteFunc(streamed, func(n int, _ bool) bool { return n > target })
				at = target
			default:
				if at < length {
					at++
					h.Commit(transaction(at), truth[at])
					streamed[at-1], streamed[at] = true, true
				}
			}
		}
		h.Prune(after(at))
		if h.Stored().Len() != truth[at].Len()+1 || h.size != 0 {
			t.Fatalf("seed %d: all is purged, and there is still %v", seed, texts(h.Stored()))
		}
	}
}

func TestADDLCostsWhatItChanges(t *testing.T) {
	h := open(t, primary, after(0))
	for n := 1; n <= 100; n++ {
		before := h.Stored()
		h.set(n, fmt.Sprint("t", n%7), fmt.Sprint(n))
		if changes := maps.Collect(h.Stored().Since(before)); len(changes) != 3 {
			t.Fatalf("want the table, its record and the head, got %v", changes)
		}
	}
	before, tx := h.Stored(), transaction(101)
	if allocations := testing.AllocsPerRun(10, func() { h.Commit(tx, h.Tables()) }); allocations > 0 || h.Stored() != before {
		t.Errorf("a transaction with no DDL makes %v allocations, or new definitions", allocations)
	}
}

func TestSizeIsBounded(t *testing.T) {
	h := open(t, primary, after(0))
	for n := 1; n <= 20; n++ {
		h.set(n, "t", strings.Repeat(fmt.Sprint(n%10), 1<<20))
	}
	if known := h.Rewind(after(20), after(0)); known.Position != after(5).Position || known.Definitions.Get("t")[0] != '5' {
		t.Errorf("the history begins at %s", known.Position)
	}
}

func TestAnotherServersOrder(t *testing.T) {
	h := open(t, primary, after(1))
	h.set(2, "t", "two")
	h.set(3, "u", "three")
	h.set(4, "t", "four")
	replica, from := Server{Identity: "replica", GTIDs: true}, with(after(4), h.Stored())
	for passed, want := range map[string]map[string]string{"1:3": {"u": "three"}, "1-2:4": {"t": "four"}, "1:4": nil} {
		gtids, err := change.ParseGTIDSet(uuid + ":" + passed)
		if err != nil {
			t.Fatal(err)
		}
		known := open(t, replica, from).Rewind(from, &change.Checkpoint{Server: "replica", Position: change.Position{File: "b.000009"}, GTIDs: gtids})
		if (known == nil) != (want == nil) || known != nil && !maps.Equal(texts(known.Definitions), want) {
			t.Errorf("after %s: got %+v, want %v", passed, known, want)
		}
	}
}

func TestUntrustedHistoryBeginsAgain(t *testing.T) {
	h := open(t, primary, after(1))
	h.set(2, "t", "two")
	for name, changes := range map[string]map[string]string{
		"the first release has followed DDL": {"u": "new"},
		"a record is damaged":                {recordPrefix + "000000000000": "{"},
		"the head is lost":                   {headKey: ""},
	} {
		at := with(after(3), h.Stored().With(changes))
		again := open(t, primary, at)
		if known := again.Rewind(at, after(1)); known.Position != at.Position || again.Stored().Len() != again.Tables().Len()+1 {
			t.Errorf("%s: it knows %s, and stores %v", name, known.Position, texts(again.Stored()))
		}
	}
	_, err := Open(primary, with(after(2), h.Stored().With(map[string]string{headKey: `{"version":2,"since":"another shape"}`})))
	if err == nil || !strings.Contains(err.Error(), "newer Millrace") {
		t.Errorf("a newer version: got %v", err)
	}
}

func TestStoredHistoryOpensWhole(t *testing.T) {
	const path = "testdata/history-v1.json"
	question := Question{Name: "t", Position: after(2).Position, GTID: transaction(3).GTID}
	h := open(t, primary, after(1))
	h.set(2, "t", "two")
	h.Remember(question, "three")
	h.set(3, "t", "three")
	h.Jump(after(3), with(after(6), h.Tables().With(map[string]string{"t": "six"})))
	written, err := json.MarshalIndent(h.Stored(), "", "  ")
	if err == nil && *update {
		err = os.WriteFile(path, append(written, '\n'), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	stored, err := os.ReadFile(path)
	if err != nil || !bytes.Equal(bytes.TrimSpace(stored), written) {
		t.Fatalf("wrote %s (%v)", written, err)
	}
	at := after(6)
	if err := json.Unmarshal(stored, &at.Definitions); err != nil {
		t.Fatal(err)
	}
	for target, want := range map[int]string{6: "six", 5: "three", 2: "two", 1: ""} {
		h := open(t, primary, at)
		if got := h.Rewind(at, after(target)).Definitions.Get("t"); got != want || h.Recall(question) != "three" {
			t.Errorf("at %d: got %q and the answer %q", target, got, h.Recall(question))
		}
	}
}

func FuzzOpen(f *testing.F) {
	h := open(f, primary, after(1))
	h.set(2, "t", "two")
	f.Add(h.Stored().Get(headKey), "000000000000", h.Stored().Get(recordPrefix+"000000000000"))
	f.Fuzz(func(t *testing.T, head, number, record string) {
		at := with(after(2), h.Tables().With(map[string]string{headKey: head, recordPrefix + number: record}))
		opened, err := Open(primary, at)
		if err != nil {
			return
		}
		opened.Rewind(at, after(1))
		opened.Prune(after(2))
		if again := open(t, primary, with(at, opened.Stored())); !maps.Equal(texts(again.Tables()), texts(opened.Tables())) {
			t.Errorf("stored %v and read %v", texts(opened.Tables()), texts(again.Tables()))
		}
	})
}
