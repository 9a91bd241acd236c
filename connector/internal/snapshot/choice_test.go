package snapshot

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Only a snapshot of all rows makes up for the changes that are withheld for a table with no key.
func TestChosenTablesAreStoredAndOnlyWholeOnesWithheld(t *testing.T) {
	choice, err := NewChoice([]Entry{{Tables: []string{"*.a"}}, {Tables: []string{"*.log"}, Where: "id > 5"}})
	if err != nil {
		t.Fatal(err)
	}
	var state State
	scope, stored := Scope{Tables: []string{"shop.*"}}, fixture(t, "state-v1-chosen.json")
	state.Restart(scope, choice, nil)
	if written := state.Marshal(); !bytes.Equal(written, stored) {
		t.Errorf("wrote %s", written)
	}
	copier, err := NewCopier(Options{Scope: scope, Choice: choice}, []json.RawMessage{stored})
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string][2]bool{"a": {true, true}, "log": {true, false}, "other": {false, false}} {
		table := change.TableName{Database: "shop", Name: name}
		if got := [2]bool{copier.Awaiting(table).Has(0), copier.Withheld(table).Has(0)}; got != want {
			t.Errorf("%s: awaited and withheld are %v, want %v", table, got, want)
		}
	}
}
