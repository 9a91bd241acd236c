package schema

import (
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// cardRules mask db.t.card. With an include list, they mask nothing and list only some of db.t.
type cardRules struct{ listed []string }

func (cardRules) Table(change.TableName) bool { return true }

func (r cardRules) Judge(name ColumnName) (t Treatment) {
	if r.listed != nil {
		t.Unlisted = name.Name != "t" || !slices.Contains(r.listed, name.Column)
	} else if name.String() == "db.t.card" {
		t.Mask = true
	}
	return t
}

const createCards = "CREATE TABLE t (id INT PRIMARY KEY, card TEXT, note TEXT)"

func following(rules Rules, statements ...string) *Tracker {
	tracker := tracking(Server{Version: 80402}, createCards).Follow(rules)
	apply(tracker, statements...)
	return tracker
}

// fate says what becomes of a column, written as table.column, after a restart.
func fate(tracker *Tracker, rules Rules, column string) string {
	table, column, _ := strings.Cut(column, ".")
	lineage := NewTracker(tracker.server, tracker.Definitions()).Lineage(inDB(table))
	switch {
	case protectors(rules, lineage.Names(inDB(table), column)) != nil:
		return "protected"
	case len(lineage.Doubt(inDB(table), column, rules)) > 0:
		return "doubted"
	}
	return "sent"
}

func TestLineages(t *testing.T) {
	const replacement = "CREATE TABLE u (id INT PRIMARY KEY, pan TEXT, note TEXT); DROP TABLE t; RENAME TABLE u TO t"
	listing := cardRules{[]string{"note", "name"}}
	for _, c := range []struct {
		rules        cardRules
		script       string
		column, want string
	}{
		{cardRules{}, "ALTER TABLE t RENAME COLUMN card TO note, RENAME COLUMN note TO card", "t.note", "protected"},
		{cardRules{}, "ALTER TABLE t RENAME COLUMN note TO remark", "t.remark", "sent"},
		{cardRules{}, "ALTER TABLE t DROP card, ADD city TEXT", "t.city", "sent"},
		{cardRules{}, "ALTER TABLE t DROP absent; ALTER TABLE t RENAME COLUMN card TO pan; RENAME TABLE t TO u", "u.pan", "protected"},
		{cardRules{}, "CREATE TABLE u LIKE t; ALTER TABLE u CHANGE card pan TEXT, ADD city TEXT; DROP TABLE t; RENAME TABLE u TO t", "t.city", "sent"},
		{cardRules{}, "CREATE TABLE u LIKE t", "u.card", "sent"},
		{cardRules{}, "CREATE TABLE u LIKE t; ALTER TABLE u CHANGE card pan TEXT, RENAME TO v", "v.pan", "sent"},
		{cardRules{}, "CREATE TABLE u LIKE t; ALTER TABLE u CHANGE card pan TEXT; RENAME TABLE t TO v, u TO t", "t.pan", "protected"},
		{cardRules{}, "CREATE TABLE u LIKE t; ALTER TABLE u CHANGE card note TEXT, CHANGE note card TEXT; " +
			"CREATE TABLE v LIKE u; RENAME TABLE v TO w; DROP TABLE t; RENAME TABLE w TO t", "t.note", "protected"},
		{cardRules{}, "RENAME TABLE t TO v; CREATE TABLE u LIKE v; ALTER TABLE u CHANGE card pan TEXT; DROP TABLE v; RENAME TABLE u TO v", "v.pan", "protected"},
		{cardRules{}, "ALTER TABLE t DROP absent; CREATE TABLE u LIKE t; ALTER TABLE u CHANGE card pan TEXT; RENAME TABLE t TO v, u TO t", "t.pan", "protected"},
		{cardRules{}, "CREATE TABLE u LIKE t; RENAME TABLE u TO _t_new", "_t_new.card", "protected"},
		{cardRules{}, "CREATE TABLE _other_gho LIKE t", "_other_gho.card", "protected"},
		{cardRules{}, "CREATE TABLE lhmn_t (id INT PRIMARY KEY, card TEXT)", "lhmn_t.card", "protected"},
		{cardRules{}, "CREATE TABLE __osc_new_t (id INT PRIMARY KEY, card TEXT)", "__osc_new_t.card", "protected"},
		{cardRules{}, replacement, "t.pan", "doubted"},
		{cardRules{}, replacement, "t.note", "sent"},
		{cardRules{}, replacement + "; ALTER TABLE t CHANGE pan number TEXT, RENAME TO v", "v.number", "doubted"},
		{listing, "ALTER TABLE t RENAME COLUMN card TO name", "t.name", "doubted"},
		{listing, "ALTER TABLE t RENAME COLUMN note TO remark", "t.remark", "sent"},
		{listing, "CREATE TABLE u LIKE t", "u.note", "protected"},
		{listing, "CREATE TABLE _t_gho LIKE t; ALTER TABLE _t_gho ADD name TEXT; RENAME TABLE t TO _t_del, _t_gho TO t", "t.note", "sent"},
	} {
		if got := fate(following(c.rules, strings.Split(c.script, "; ")...), c.rules, c.column); got != c.want {
			t.Errorf("after %s, %s is %s, want %s", c.script, c.column, got, c.want)
		}
	}
}

func TestLineageOfATableThatOnlyRowMetadataShows(t *testing.T) {
	tracker := tracking(Server{Version: 80402}).Follow(cardRules{})
	apply(tracker, "RENAME TABLE t TO u", "ALTER TABLE u RENAME COLUMN card TO pan")
	if got := fate(tracker, cardRules{}, "u.pan"); got != "protected" {
		t.Errorf("u.pan is %s", got)
	}
}

func TestUnseenDDLPutsColumnsInDoubt(t *testing.T) {
	for statement, column := range map[string]string{"ALTER TABLE t RENAME COLUMN card TO pan": "t.pan", "RENAME TABLE t TO u": "u.card"} {
		today := following(nil, statement).Follow(cardRules{})
		today.Adopt(following(nil).Definitions())
		if got := fate(today, cardRules{}, column); got != "doubted" {
			t.Errorf("after %s, %s is %s", statement, column, got)
		}
	}
}

func TestStoredLineage(t *testing.T) {
	text, err := os.ReadFile("testdata/lineage.v1.json")
	if err != nil {
		t.Fatal(err)
	}
	var stored *change.Definitions
	if err := json.Unmarshal(text, &stored); err != nil {
		t.Fatal(err)
	}
	tracker := NewTracker(Server{}, stored)
	for column, want := range map[string]string{"u.pan": "protected", "u.card": "protected", "u.city": "doubted", "u.id": "sent"} {
		if got := fate(tracker, cardRules{}, column); got != want {
			t.Errorf("%s is %s, want %s", column, got, want)
		}
	}
	tracker.SetLineage(inDB("u"), tracker.Lineage(inDB("u")))
	if changed := maps.Collect(tracker.Definitions().Since(stored)); len(changed) > 0 {
		t.Errorf("wrote %v", changed)
	}
	if names := slices.Collect(tracker.Names()); len(names) > 0 {
		t.Errorf("a lineage is taken for the tables %v", names)
	}
	for _, text := range []string{`{"version":2}`, `{}`, `{"version":1,"origins":null}`, `[`} {
		unreadable := NewTracker(Server{}, stored.With(map[string]string{tracker.lineageKey(inDB("u")): text}))
		if unreadable.Lineage(inDB("u")).Err == nil {
			t.Errorf("%s was accepted", text)
		}
	}
}
