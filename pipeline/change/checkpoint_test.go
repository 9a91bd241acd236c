package change

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/versioned"
)

var (
	orders = TableName{"shop", "orders"}
	items  = TableName{"shop", "items"}
)

func TestStoredCheckpointOpensWhole(t *testing.T) {
	stored, err := os.ReadFile("testdata/checkpoint-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	var c Checkpoint
	if err := json.Unmarshal(stored, &c); err != nil {
		t.Fatal(err)
	}
	if c.Position.Offset != 5e9 || c.Partial.rows(orders) != 7 || c.Prepared[0].GTID.Number != 30 || c.Definitions.Get("b") != "two" {
		t.Errorf("read %+v", c)
	}
	if written, err := json.Marshal(c); err != nil || !bytes.Equal(written, bytes.TrimSpace(stored)) {
		t.Errorf("wrote %s (%v)", written, err)
	}
}

func TestUnreadableCheckpointIsAnError(t *testing.T) {
	for stored, want := range map[string]string{
		`{"version":2,"position":"another shape"}`: "newer Millrace",
		`{"version":1,"gtids":"nonsense"}`:         "damaged",
		`{"version":1}`:                            "damaged",
		`{"position":{"file":"binlog.000001"}}`:    "damaged",
	} {
		if err := json.Unmarshal([]byte(stored), new(Checkpoint)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", stored, err, want)
		}
	}
}

func partial(number uint64, tables ...TableRows) *Partial {
	return &Partial{GTID: GTID{Source: uuidA, Number: number}, Tables: tables}
}

func TestHolds(t *testing.T) {
	c := &Checkpoint{GTIDs: gtids(t, uuidA+":1-5"), Partial: partial(6, TableRows{orders, 3})}
	for _, test := range []struct {
		number uint64
		record Record
		want   bool
	}{
		{5, Record{Op: Insert, Table: items, Row: 99}, true},
		{5, Record{Op: Read, Table: items}, false},
		{6, Record{Op: Insert, Table: orders, Row: 2}, true},
		{6, Record{Op: Insert, Table: orders, Row: 3}, false},
		{6, Record{Op: Insert, Table: items}, false},
		{6, Record{Op: DDL, Table: orders}, true},
		{6, Record{Op: Begin}, false},
		{7, Record{Op: Insert, Table: orders}, false},
	} {
		// The position is another server's, and must not matter.
		test.record.Tx = &Transaction{GTID: GTID{Source: uuidA, Number: test.number}, Position: Position{"other.000001", 4}}
		if got := c.Holds(&test.record); got != test.want {
			t.Errorf("transaction %d, %c of %s row %d: got %v", test.number, test.record.Op, test.record.Table, test.record.Row, got)
		}
	}
}

func TestIncludingReachesBoth(t *testing.T) {
	all := []*Checkpoint{
		{GTIDs: gtids(t, uuidA+":1-5")},
		{GTIDs: gtids(t, uuidA+":1-5"), Partial: partial(6, TableRows{orders, 3})},
		{GTIDs: gtids(t, uuidA+":1-5"), Partial: partial(6, TableRows{orders, 1}, TableRows{items, 2})},
		{GTIDs: gtids(t, uuidA+":1-5"), Partial: partial(7, TableRows{orders, 9})},
		{GTIDs: gtids(t, uuidA+":1-5:7")},
		{GTIDs: gtids(t, uuidA+":1-7")},
	}
	reaches := []string{"100000", "110000", "101000", "100100", "100110", "111111"}
	for i, c := range all {
		for j, d := range all {
			if got := c.Reached(d); got != (reaches[i][j] == '1') {
				t.Errorf("%d.Reached(%d) is %v", i, j, got)
			}
			if both := c.Including(d); !both.Reached(c) || !both.Reached(d) || both.Reached(all[5]) != (i == 5 || j == 5) {
				t.Errorf("%d.Including(%d) is %+v", i, j, both)
			}
		}
	}
}

func TestFilesCompareByNumber(t *testing.T) {
	ordered := []Position{{"binlog.000009", 4}, {"binlog.000009", 1 << 33}, {"binlog.999999", 9}, {"binlog.1000000", 4}}
	for i := 1; i < len(ordered); i++ {
		if ordered[i-1].Compare(ordered[i]) >= 0 || ordered[i].Compare(ordered[i-1]) <= 0 {
			t.Errorf("%s is not before %s", ordered[i-1], ordered[i])
		}
	}
}

func TestDefinitionsSince(t *testing.T) {
	old := (*Definitions)(nil).With(map[string]string{"kept": "1", "changed": "1", "removed": "1"})
	changes := map[string]string{"changed": "2", "removed": "", "added": "1"}
	if got := maps.Collect(old.With(changes).Since(old)); !maps.Equal(got, changes) {
		t.Errorf("got %v", got)
	}
	if old.Get("changed") != "1" || old.With(nil) != old {
		t.Error("With has changed its receiver, or made a copy for nothing")
	}
}

func TestPatterns(t *testing.T) {
	patterns, err := ParsePatterns(" shop.order_* ", `/crm\.(a|b)\d+/`, "a+b.c")
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]bool{
		"shop.order_1": true, "SHOP.Order_\n": true, "shop.orders": false, "shopXorder_1": false, "myshop.order_1": false,
		"crm.a12": true, "crm.b1x": false, "a+b.c": true, "aab.c": false,
	} {
		if patterns.Match(name) != want {
			t.Errorf("%q: want %v", name, want)
		}
	}
	for _, text := range []string{"shop", "", "/(/", "/a)|(b/"} {
		if _, err := ParsePatterns(text); err == nil {
			t.Errorf("%q was taken", text)
		}
	}
}

func TestNewerCheckpointInACurrentRecordIsNotDamage(t *testing.T) {
	var record struct{ Checkpoint *Checkpoint }
	err := versioned.Decode("record", 1, []byte(`{"version":1,"checkpoint":{"version":2}}`), &record)
	if !errors.Is(err, versioned.ErrNewer) {
		t.Errorf("got %v", err)
	}
}
