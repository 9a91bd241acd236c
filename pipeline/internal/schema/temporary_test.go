package schema

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

func TestStoredSessionsClearOnlyLaterOnes(t *testing.T) {
	text, err := os.ReadFile("testdata/notes.v1.json")
	if err != nil {
		t.Fatal(err)
	}
	var stored *change.Definitions
	if err := json.Unmarshal(text, &stored); err != nil {
		t.Fatal(err)
	}
	at := func(offset uint64) change.Position { return change.Position{File: "binlog.000002", Offset: offset} }
	for name, c := range map[string]struct {
		reconnect Sessions
		sender    Sender
		presumed  bool
	}{
		"a later session":      {Sessions{"one", at(800), 90}, Sender{"one", at(900), 41, false}, false},
		"an earlier session":   {Sessions{"one", at(800), 90}, Sender{"one", at(900), 40, false}, true},
		"an earlier statement": {Sessions{"one", at(800), 90}, Sender{"one", at(400), 41, false}, true},
		"replicated":           {Sessions{"one", at(800), 90}, Sender{"one", at(400), 40, true}, false},
		"after a restart":      {Sessions{"one", at(800), 5}, Sender{"one", at(900), 6, false}, false},
		"before a restart":     {Sessions{"one", at(800), 5}, Sender{"one", at(700), 6, false}, true},
		"after a reset":        {Sessions{"one", at(200), 90}, Sender{"one", at(900), 41, false}, true},
		"after a failover":     {Sessions{"two", at(800), 90}, Sender{"two", at(900), 41, false}, true},
		"on another server":    {Sessions{"one", at(800), 90}, Sender{"two", at(900), 41, false}, true},
	} {
		tracker := NewTracker(Server{}, stored)
		tracker.NoteSessions(c.reconnect)
		tracker = NewTracker(Server{}, tracker.Definitions())
		for _, sql := range []string{"CREATE TABLE t (a INT)", "CREATE TABLE u LIKE t"} {
			tracker.Apply(Parse(Server{}, Query{SQL: []byte(sql), Database: "db", SessionBound: true, Sender: c.sender}))
		}
		table, err := tracker.Table(inDB("u"))
		if err != nil {
			t.Fatal(err)
		}
		if _, presumed := table.PresumedLike(); presumed != c.presumed || len(tracker.notes().moves) != 1 {
			t.Errorf("%s: presumed is %t, and the moves are %v", name, presumed, tracker.notes().moves)
		}
	}
}
