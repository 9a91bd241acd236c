package schema

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

func TestStoredWatermarkClearsOnlyLaterSessions(t *testing.T) {
	text, err := os.ReadFile("testdata/server.v1.json")
	if err != nil {
		t.Fatal(err)
	}
	var stored *change.Definitions
	if err := json.Unmarshal(text, &stored); err != nil {
		t.Fatal(err)
	}
	at := func(offset uint64) change.Position { return change.Position{File: "binlog.000002", Offset: offset} }
	for name, c := range map[string]struct {
		reconnect Watermark
		author    Author
		presumed  bool
	}{
		"a later session":        {Watermark{Server: "one", Since: at(800), Thread: 90}, Author{"one", at(900), 41, false}, false},
		"an earlier session":     {Watermark{Server: "one", Since: at(800), Thread: 90}, Author{"one", at(900), 40, false}, true},
		"an earlier statement":   {Watermark{Server: "one", Since: at(800), Thread: 90}, Author{"one", at(400), 41, false}, true},
		"replicated":             {Watermark{Server: "one", Since: at(800), Thread: 90}, Author{"one", at(400), 40, true}, false},
		"after a missed restart": {Watermark{Server: "one", Since: at(800), Thread: 5}, Author{"one", at(900), 6, false}, false},
		"before a restart":       {Watermark{Server: "one", Since: change.Position{File: "binlog.000003", Offset: 4}, Thread: 5}, Author{"one", at(700), 41, false}, false},
		"after a reset":          {Watermark{Server: "one", Since: at(200), Thread: 90}, Author{"one", at(900), 41, false}, true},
		"after a failover":       {Watermark{Server: "two", Since: at(800), Thread: 90}, Author{"two", at(900), 41, false}, true},
		"on another server":      {Watermark{Server: "one", Since: at(800), Thread: 90}, Author{"two", at(900), 41, false}, true},
	} {
		tracker := NewTracker(Server{}, stored)
		tracker.OfferWatermark(c.reconnect, at(100))
		tracker = NewTracker(Server{}, tracker.Definitions())
		for _, sql := range []string{"CREATE TABLE t (a INT)", "CREATE TABLE u LIKE t"} {
			tracker.Apply(Parse(Server{}, Query{SQL: []byte(sql), Database: "db", SessionBound: true, Author: c.author}))
		}
		table, err := tracker.Table(inDB("u"))
		if err != nil {
			t.Fatal(err)
		}
		if presumed := table.Presumed(); presumed != c.presumed || len(tracker.serverEntry().moves) != 1 {
			t.Errorf("%s: presumed is %t, and the moves are %v", name, presumed, tracker.serverEntry().moves)
		}
	}
}

func TestTemporaryTablesFromElsewhereLeaveDoubt(t *testing.T) {
	at := change.Position{File: "binlog.000002", Offset: 4}
	local, foreign := Author{"one", at, 41, false}, Author{"one", at, 41, true}
	for name, authors := range map[string][2]Author{
		"from files":                        {{"files", at, 41, false}, local},
		"under another server id":           {foreign, foreign},
		"under another id and then its own": {foreign, local},
	} {
		tracker := NewTracker(Server{}, nil)
		tracker.SetWatermark(Watermark{Server: "one", Since: at, Thread: 40})
		for i, sql := range []string{"CREATE TEMPORARY TABLE t (b INT)", "CREATE TABLE t (a INT)", "CREATE TABLE u LIKE t"} {
			tracker.Apply(Parse(Server{}, Query{SQL: []byte(sql), Database: "db", SessionBound: true, Author: authors[min(i, 1)]}))
		}
		if table, err := tracker.Table(inDB("u")); err != nil || !table.Presumed() {
			t.Errorf("%s: got %+v and %v, want a presumed definition", name, table, err)
		}
	}
}
