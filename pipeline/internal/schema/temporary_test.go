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
		"a later session":        {Watermark{"one", at(800), 90}, Author{"one", at(900), 41, false}, false},
		"an earlier session":     {Watermark{"one", at(800), 90}, Author{"one", at(900), 40, false}, true},
		"an earlier statement":   {Watermark{"one", at(800), 90}, Author{"one", at(400), 41, false}, true},
		"replicated":             {Watermark{"one", at(800), 90}, Author{"one", at(400), 40, true}, false},
		"after a missed restart": {Watermark{"one", at(800), 5}, Author{"one", at(900), 6, false}, false},
		"before a restart":       {Watermark{"one", change.Position{File: "binlog.000003", Offset: 4}, 5}, Author{"one", at(700), 41, false}, false},
		"after a reset":          {Watermark{"one", at(200), 90}, Author{"one", at(900), 41, false}, true},
		"after a failover":       {Watermark{"two", at(800), 90}, Author{"two", at(900), 41, false}, true},
		"on another server":      {Watermark{"one", at(800), 90}, Author{"two", at(900), 41, false}, true},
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

func TestTemporaryTableFromFilesEndsTheWatermark(t *testing.T) {
	tracker, at := NewTracker(Server{}, nil), change.Position{File: "binlog.000002", Offset: 4}
	tracker.SetWatermark(Watermark{"one", at, 40})
	for _, step := range [][2]string{{"files", "CREATE TEMPORARY TABLE t (b INT)"}, {"one", "CREATE TABLE t (a INT)"}, {"one", "CREATE TABLE u LIKE t"}} {
		tracker.Apply(Parse(Server{}, Query{SQL: []byte(step[1]), Database: "db", SessionBound: true, Author: Author{step[0], at, 41, false}}))
	}
	if table, err := tracker.Table(inDB("u")); err != nil || !table.Presumed() {
		t.Errorf("got %+v and %v, want a presumed definition", table, err)
	}
}
