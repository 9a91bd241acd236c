package sinks

import (
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

func TestDescriberRecognizesRewrittenDeletes(t *testing.T) {
	encoding := DefaultEncoding()
	encoding.Format, encoding.Debezium.Flatten, encoding.Debezium.FlattenDeletes = "debezium-json", true, "rewrite"
	describer, err := encoding.NewDescriber()
	if err != nil {
		t.Fatal(err)
	}
	for value, want := range map[string]string{`{"id":1,"__deleted":"true"}`: "delete", `{"id":1,"__deleted":"false"}`: "update"} {
		if d, err := describer.Describe([]byte(`{"id":1}`), []byte(value)); err != nil || d.Action != want {
			t.Errorf("%s: got %+v and %v, want %s", value, d, err, want)
		}
	}
}

// FuzzDescriber checks the description of each format's records, and then mutates them.
func FuzzDescriber(f *testing.F) {
	table := &change.Table{TableName: change.TableName{Database: "shop", Name: "t"}, Key: []int{0}, KeyIsPrimary: true, Columns: []change.Column{
		{Name: "id", Type: change.VarChar, Declared: "varchar(9)"}, {Name: "note", Type: change.VarChar, Declared: "varchar(9)"},
	}}
	row := func(note string) []change.Value {
		return []change.Value{{State: change.Present, Data: []byte("a")}, {State: change.Present, Data: []byte(note)}}
	}
	const sql = "DROP TABLE `shop`.`t`"
	events := []change.Event{
		{Op: change.Insert, Table: table, After: row("old")},
		{Op: change.Update, Table: table, Before: row("old"), After: row("new")},
		{Op: change.Delete, Table: table, Before: row("new")},
		{Op: change.DDL, Statement: &change.Statement{
			SQL: sql, Kind: change.DropTable, Target: table.TableName, Changes: []change.TableChange{{Name: table.TableName, Old: table}},
		}},
	}
	want := []string{`insert id="a" note="old"`, `update id="a" note="old"→"new"`, `delete id="a" note="new"`, `tombstone id="a"`, "ddl " + sql}

	var describers []*Describer
	for name := range formats {
		encoding := avroEncoding(newRegistry(f).URL(), untuned)
		encoding.Format, encoding.Tombstones, encoding.Debezium.Flatten = name, true, false
		describer, err := encoding.NewDescriber()
		if err != nil {
			f.Fatal(err)
		}
		describers = append(describers, describer)
		var out change.Buffer
		for _, e := range events {
			e.Tx = &change.Transaction{}
			if err := encoding.NewEncoder(Env{Stream: "s"}).Encode(&e, &out); err != nil {
				f.Fatal(err)
			}
		}
		if len(out.Records) != len(want) {
			f.Fatalf("%s makes %d records", name, len(out.Records))
		}
		for i, record := range out.Records {
			d, err := describer.Describe(record.Key, record.Value)
			got := strings.Replace(d.Action+" "+d.Text, "pk.", "", 1) // as Maxwell's keys have it
			if err != nil || got != want[i] || record.Value != nil && d.Table != table.TableName {
				f.Errorf("%s: got %+v and %v, want %s", name, d, err, want[i])
			}
			f.Add(record.Key, record.Value)
		}
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		for _, describer := range describers {
			if d, err := describer.Describe(key, value); err == nil && d.Action == "" {
				t.Errorf("got %+v", d)
			}
		}
	})
}
