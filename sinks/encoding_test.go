package sinks

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

func TestEncodingReportsEveryFault(t *testing.T) {
	encoding := Encoding{Format: "xml", KeyInclude: []string{"table", "schema"}}
	var joined interface{ Unwrap() []error }
	if !errors.As(encoding.Validate(), &joined) {
		t.Fatal("no joined error")
	}
	var keys []string
	for _, err := range joined.Unwrap() {
		if fault, ok := errors.AsType[*KeyError](err); ok {
			keys = append(keys, fault.Key)
		}
	}
	if want := []string{"format", "key_include"}; !slices.Equal(keys, want) {
		t.Errorf("faults in %v, want %v", keys, want)
	}
	if encoding.NewEncoder(Env{}).Encode(&change.Event{Op: change.Begin}, &change.Buffer{}) == nil {
		t.Error("an invalid Encoding encodes")
	}
}

func TestEncodingTagListsEveryFormat(t *testing.T) {
	field, _ := reflect.TypeFor[Encoding]().FieldByName("Format")
	listed := slices.Sorted(strings.SplitSeq(field.Tag.Get("enum"), ","))
	if want := slices.Sorted(maps.Keys(formats)); !slices.Equal(listed, want) {
		t.Errorf("the tag lists %v, want %v", listed, want)
	}
}

func TestEncodingReachesTheFormat(t *testing.T) {
	e := &change.Event{
		Op: change.Delete, Tx: &change.Transaction{},
		Table: &change.Table{
			TableName: change.TableName{Database: "shop", Name: "days"},
			Columns:   []change.Column{{Name: "day", Type: change.Date}},
			Key:       []int{0},
		},
		Before: []change.Value{{State: change.Present, Data: []byte("0000-00-00")}},
	}
	for _, test := range []struct {
		encoding   Encoding
		records    int
		key, start string
	}{
		{DefaultEncoding(), 1, `{"day":"0000-00-00"}`, `{"op":"d","before":{"day":"0000-00-00"}`},
		{
			Encoding{Format: "Canal-JSON", Tombstones: true, KeyInclude: []string{"Table ", "database"}, NullZeroDates: true},
			2, `{"__database":"shop","__table":"days","day":"0000-00-00"}`, `{"data":[{"day":null}]`,
		},
	} {
		var out change.Buffer
		if err := test.encoding.NewEncoder(Env{}).Encode(e, &out); err != nil || len(out.Records) != test.records {
			t.Fatalf("%+v: %d records, error %v", test.encoding, len(out.Records), err)
		}
		if r := out.Records[0]; string(r.Key) != test.key || !strings.HasPrefix(string(r.Value), test.start) {
			t.Errorf("%+v: got %s %s", test.encoding, r.Key, r.Value)
		}
	}
}

func TestEncodingChecksCanalAndMaxwellOptions(t *testing.T) {
	for key, spoil := range map[string]func(*Encoding){
		"canal.time_zone":                func(e *Encoding) { e.Canal.TimeZone = "+25:00" },
		"canal.key_change":               func(e *Encoding) { e.Canal.KeyChange = "both" },
		"canal.gtid":                     func(e *Encoding) { e.Canal.GTID = "true" },
		"canal.null_keys":                func(e *Encoding) { e.Format, e.Tombstones, e.Canal.NullKeys = "canal-json", true, true },
		"maxwell.key_format":             func(e *Encoding) { e.Maxwell.KeyFormat = "list" },
		"maxwell.key_change":             func(e *Encoding) { e.Maxwell.KeyChange = "both" },
		"maxwell.snapshot_type":          func(e *Encoding) { e.Maxwell.SnapshotType = "read" },
		"maxwell.output_naming_strategy": func(e *Encoding) { e.Maxwell.OutputNamingStrategy = "camel" },
	} {
		encoding := DefaultEncoding()
		spoil(&encoding)
		if fault, ok := errors.AsType[*KeyError](encoding.Validate()); !ok || fault.Key != key {
			t.Errorf("%s: got %v", key, encoding.Validate())
		}
	}
}

func TestTombstonesSplitKeyChanges(t *testing.T) {
	e := &change.Event{
		Op: change.Update, Tx: &change.Transaction{},
		Table:  &change.Table{Columns: []change.Column{{Name: "id", Type: change.Int}}, Key: []int{0}},
		Before: []change.Value{{State: change.Present, Num: 1}},
		After:  []change.Value{{State: change.Present, Num: 2}},
	}
	for _, name := range []string{"canal-json", "canal-protobuf", "maxwell"} {
		for tombstones, want := range map[bool]int{false: 1, true: 3} {
			encoding := DefaultEncoding()
			encoding.Format, encoding.Tombstones, encoding.Canal.KeyChange = name, tombstones, " Update"
			var out change.Buffer
			if err := encoding.NewEncoder(Env{}).Encode(e, &out); err != nil || len(out.Records) != want {
				t.Errorf("%s, tombstones %t: %d records, error %v", name, tombstones, len(out.Records), err)
			}
		}
	}
}
