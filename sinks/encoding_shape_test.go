package sinks

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

func shapedTable(key ...int) *change.Table {
	return &change.Table{TableName: change.TableName{Database: "shop", Name: "a|b"}, Key: key, Columns: []change.Column{
		{Name: "id", Type: change.Int}, {Name: "code", Type: change.VarChar, Nullable: true}, {Name: "raw", Type: change.VarBinary},
	}}
}

func shapedRow(id int64, code string) []change.Value {
	return []change.Value{{State: change.Present, Num: uint64(id)}, {State: change.Present, Data: []byte(code)}, {State: change.Present, Data: []byte{0, 0xFF}}}
}

func encodeShaped(t *testing.T, encoding *Encoding, e change.Event) []change.Record {
	t.Helper()
	var out change.Buffer
	e.Tx = &change.Transaction{}
	if err := encoding.NewEncoder(Env{Stream: "s"}).Encode(&e, &out); err != nil {
		t.Fatal(err)
	}
	return out.Records
}

func TestEveryFormatTakesShapedRows(t *testing.T) {
	registry := srfake.New()
	defer registry.Close()
	for name := range formats {
		encoding := DefaultEncoding()
		encoding.Format, encoding.Avro.RegistryURL, encoding.Tombstones, encoding.KeyFormat = name, registry.URL(), true, "string"
		encoding.RenameColumns = map[string]string{"ID": "wrong", "shop.*.id": "order_id", "code": "raw", "raw": "code"}
		encoding.AddColumns = map[string]string{"region": "eu"}
		table := shapedTable(0)
		records := encodeShaped(t, &encoding, change.Event{Op: change.Update, Table: table, Before: shapedRow(-1, "x"), After: shapedRow(2, "x")})
		var keys []string
		for _, r := range records {
			keys = append(keys, string(r.Key))
		}
		if !slices.Equal(keys, []string{"-1", "-1", "2"}) {
			t.Errorf("%s: a deletion, its tombstone and an insert have the keys %q", name, keys)
			continue
		}
		// A decoder that knows nothing of the shaping finds the columns under their new names.
		plain, renamed := DefaultEncoding(), shapedTable(0)
		plain.Format, plain.Avro = name, encoding.Avro
		renamed.Columns = []change.Column{{Name: "order_id"}, {Name: "raw"}, {Name: "region"}, {Name: "id"}}
		decoder, err := plain.NewDecoder()
		if err != nil {
			t.Fatal(err)
		}
		row, err := decoder.Decode(nil, records[2].Value, func(change.TableName) *change.Table { return renamed })
		if err != nil || strings.Trim(string(row.Columns[0]), `"`) != "2" || string(row.Columns[1]) != `"x"` || string(row.Columns[2]) != `"eu"` || row.Columns[3] != nil {
			t.Errorf("%s: got %q and %v", name, row.Columns, err)
		}
		if keyless := encodeShaped(t, &encoding, change.Event{Op: change.Insert, Table: shapedTable(), After: shapedRow(1, "")}); keyless[0].Key != nil {
			t.Errorf("%s: a table with no key has the key %q", name, keyless[0].Key)
		}
	}
}

func TestJSONKeysBesideAvro(t *testing.T) {
	registry := srfake.New()
	defer registry.Close()
	encoding := DefaultEncoding()
	encoding.Format, encoding.Avro.RegistryURL, encoding.KeyFormat = "avro", registry.URL(), "json"
	record := encodeShaped(t, &encoding, change.Event{Op: change.Insert, Table: shapedTable(0), After: shapedRow(7, "")})[0]
	if string(record.Key) != `{"id":7}` || record.Value[0] != 0 {
		t.Errorf("got the key %q and the value %q", record.Key, record.Value)
	}
}

// A key of several parts leads back to its values and its table, whatever its text.
func FuzzBareKey(f *testing.F) {
	f.Add(`x|y\`, true)
	f.Add("", false)
	f.Fuzz(func(t *testing.T, code string, several bool) {
		encoding, table, want := DefaultEncoding(), shapedTable(1), code
		encoding.KeyFormat = "string"
		if several {
			encoding.KeyInclude, table = []string{"database", "table"}, shapedTable(1, 2)
			encoding.Shard = Shard{Of: "s", Name: "eu1"}
			want = `__shard=eu1|shop|a\|b|` + strings.NewReplacer(`\`, `\\`, `|`, `\|`).Replace(code) + "|00ff"
		}
		key := encodeShaped(t, &encoding, change.Event{Op: change.Insert, Table: table, After: shapedRow(1, code)})[0].Key
		if key == nil || string(key) != want {
			t.Fatalf("got %q, want %q", key, want)
		}
		decoder, _ := encoding.NewDecoder()
		if columns, err := decoder.DecodeKey(table, key); err != nil || string(columns[0].Text) != code {
			t.Errorf("%q is read as %v, %v", key, columns, err)
		}
		if shard, _ := decoder.ShardOf(key); shard != encoding.Shard.Name {
			t.Errorf("%q names shard %q", key, shard)
		}
		_, _ = decoder.DecodeKey(table, []byte(code))
		_, _ = decoder.Decode(key, nil, func(name change.TableName) *change.Table {
			if several && name != table.TableName {
				t.Errorf("%q names table %s", key, name)
			}
			return table
		})
	})
}

func TestShapesThatCannotBe(t *testing.T) {
	for want, edit := range map[string]func(*Encoding){
		"not a valid column name": func(e *Encoding) { e.RenameColumns = map[string]string{"id": " "} },
		"cannot match any column": func(e *Encoding) { e.RenameColumns = map[string]string{"orders.id": "n"} },
		"two columns named":       func(e *Encoding) { e.AddColumns = map[string]string{"CODE": ""} },
		"both match":              func(e *Encoding) { e.RenameColumns = map[string]string{"*.id": "a", "shop.*.id": "b"} },
		"string, json":            func(e *Encoding) { e.KeyFormat = "bare" },
		"null_keys":               func(e *Encoding) { e.Format, e.KeyFormat, e.Canal.NullKeys = "canal-json", "string", true },
	} {
		encoding := DefaultEncoding()
		edit(&encoding)
		if err := encodeError(&encoding); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func encodeError(encoding *Encoding) error {
	e := change.Event{Op: change.Insert, Table: shapedTable(0), After: shapedRow(1, ""), Tx: &change.Transaction{}}
	return encoding.NewEncoder(Env{}).Encode(&e, new(change.Buffer))
}

// A fallback of an earlier release has the digest of this JSON, and must not seem outdated.
func TestUnsetShapeIsLeftOutOfTheJSON(t *testing.T) {
	if text, err := json.Marshal(DefaultEncoding()); err != nil || strings.Contains(string(text), "Columns\":null") || strings.Contains(string(text), `"KeyFormat":""`) {
		t.Errorf("got %s and %v", text, err)
	}
}
