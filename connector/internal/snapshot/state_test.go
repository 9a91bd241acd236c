package snapshot

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

func fixture(t *testing.T, name string) []byte {
	t.Helper()
	stored, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return bytes.TrimSpace(stored)
}

func TestStoredStateOpensWhole(t *testing.T) {
	stored := fixture(t, "state-v1.json")
	state, err := ParseState(stored)
	if err != nil {
		t.Fatal(err)
	}
	if written := state.Marshal(); !bytes.Equal(written, stored) {
		t.Errorf("wrote %s", written)
	}
	for table, want := range map[string]bool{"a": false, "b": false, "m": true, "n": true, "tmp_1": false} {
		if state.Jobs[0].awaits(change.TableName{Database: "shop", Name: table}) != want {
			t.Errorf("awaits(%s) is not %v", table, want)
		}
	}
	for stored, want := range map[string]string{`{"version":3,"jobs":7}`: "newer Millrace", `{}`: "damaged", `{"version":1,`: "damaged"} {
		if _, err := ParseState([]byte(stored)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", stored, err, want)
		}
	}
}

func TestATableStartsAgainIfMovedRowsWereOwed(t *testing.T) {
	progress := []json.RawMessage{fixture(t, "state-v1-owes.json")}
	copier, err := NewCopier(Options{Log: slog.New(slog.DiscardHandler)}, progress)
	if err != nil {
		t.Fatal(err)
	}
	if job := copier.states[0].Jobs[0]; job.Table.Name != "m" || job.After != nil || job.Owes {
		t.Errorf("the job is %+v", job)
	}
}

func TestAPostponedTableIsStoredAndStaysWithheld(t *testing.T) {
	log, last := change.TableName{Database: "shop", Name: "log"}, change.TableName{Database: "shop", Name: "z"}
	state := &State{Jobs: []Job{{ID: "start", Scope: Scope{Tables: []string{"shop.*"}}, First: true}}}
	copier, err := NewCopier(Options{Log: slog.New(slog.DiscardHandler)}, []json.RawMessage{state.Marshal()})
	if err != nil {
		t.Fatal(err)
	}
	copier.tables, state = []change.TableName{log, last}, copier.states[0]
	copier.settle(state, false)
	copier.settle(state, state.postpone("it is busy", time.Now()))
	stored := fixture(t, "state-v1-waits.json")
	if written := copier.Progress(0); !bytes.Equal(written, stored) {
		t.Errorf("wrote %s", written)
	}
	if copier, err = NewCopier(Options{}, []json.RawMessage{stored}); err != nil {
		t.Fatal(err)
	}
	if next := copier.nextTask(); next.Table != last || !copier.Withheld(log).Has(0) {
		t.Errorf("after a restart, %s is next and %s is withheld from %b", next.Table, log, copier.Withheld(log))
	}
}

func TestStoredRequestIsHandledOnce(t *testing.T) {
	var state State
	state.handle("one", fixture(t, "request-v1.json"))
	state.handle("one", fixture(t, "request-v1.json"))
	sweep := fixture(t, "request-v2.json")
	if first, second := state.handle("two", sweep), state.handle("two", sweep); !first || second {
		t.Errorf("a sweep is new the first time: %t, and the second time: %t", first, second)
	}
	if request, err := ParseRequest(sweep); err != nil || request.Sweep != "kafka" || request.Vouched["shop.a"][2] != 40 {
		t.Errorf("got %+v and %v", request, err)
	}
	state.handle("newer", []byte(`{"version":3}`))
	if len(state.Jobs) != 1 || state.Jobs[0].Where != "id != 3" || state.Jobs[0].Only.Name != "a" || string(state.Jobs[0].Keys[0][0]) != "7" {
		t.Errorf("jobs: %+v", state.Jobs)
	}
	if len(state.Failures) != 1 || !strings.Contains(state.Failures[0].Error, "version 3") {
		t.Errorf("failures: %+v", state.Failures)
	}
}

func TestKeysStayValuesInSQL(t *testing.T) {
	const hostile = "1' OR 1=1 -- `"
	for kind := change.TinyInt; kind <= change.Vector; kind++ {
		keyset := NewKeyset(&change.Table{Columns: []change.Column{{Name: "k", Type: kind, Charset: "latin1"}}, Key: []int{0}})
		between, _ := keyset.Between(Key{[]byte(hostile)}, nil)
		among, _ := keyset.Among([]Key{{[]byte(hostile)}})
		if strings.Contains(between+among, "1=1") {
			t.Errorf("%s: %s %s", kind, between, among)
		}
	}
}
