package sinks

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format/avro"
	"github.com/millrace-cdc/millrace/sinks/internal/format/connect"
)

// These tests cover what Debezium cannot be asked, or gets wrong. The rest is checked
// against Debezium's own records in integration/peers.

func numberValue(n uint64) change.Value { return change.Value{State: change.Present, Num: n} }
func textValue(s string) change.Value   { return change.Value{State: change.Present, Data: []byte(s)} }

// orderEvent inserts a row with id 7 and one more column, v.
func orderEvent(column change.Column, value change.Value) *change.Event {
	column.Name = "v"
	return &change.Event{
		Op: change.Insert, After: []change.Value{numberValue(7), value},
		Table: &change.Table{
			TableName: change.TableName{Database: "shop", Name: "orders"}, Key: []int{0},
			Columns: []change.Column{{Name: "id", Type: change.Int, Declared: "int"}, column},
		},
		Tx: &change.Transaction{
			Position: change.Position{File: "binlog.000003", Offset: 912}, ServerID: 1, Time: time.UnixMilli(1709634030123), Thread: 15,
			GTID: change.GTID{Source: "3e11fa47-71ca-11e1-9e33-c80aa9429562", Number: 42},
		},
	}
}

func debeziumEncoding(tune func(*Encoding)) *Encoding {
	e := DefaultEncoding()
	e.Format = "debezium-json"
	tune(&e)
	return &e
}

func recordsOf(t testing.TB, encoder change.Encoder, e *change.Event) []change.Record {
	t.Helper()
	var out change.Buffer
	if err := encoder.Encode(e, &out); err != nil {
		t.Fatal(err)
	}
	return out.Records
}

func TestDebeziumValues(t *testing.T) {
	asIs := func(*Encoding) {}
	for name, test := range map[string]struct {
		tune   func(*Encoding)
		column change.Column
		value  change.Value
		want   string
	}{
		"no wrap":           {asIs, change.Column{Type: change.BigInt, Unsigned: true}, numberValue(math.MaxUint64), "18446744073709551615"},
		"NULL stays":        {asIs, change.Column{Type: change.Int, Nullable: true, Default: new("5")}, change.Value{State: change.Null}, "null"},
		"year zero":         {asIs, change.Column{Type: change.Year}, numberValue(0), "0"},
		"first century":     {asIs, change.Column{Type: change.Date}, textValue("0001-01-01"), "-719162"},
		"vector":            {asIs, change.Column{Type: change.Vector}, textValue("\x00\x00\x80\x3f\x00\x00\x20\x40"), "[1.0,2.5]"},
		"uuid":              {asIs, change.Column{Type: change.UUID}, textValue("123e4567-e89b-12d3-a456-426655440000"), `"123e4567-e89b-12d3-a456-426655440000"`},
		"point of no bytes": {asIs, change.Column{Type: change.Geometry, Declared: "point"}, textValue(""), `{"x":0.0,"y":0.0,"wkb":"","srid":null}`},
		"null_zero_dates":   {func(e *Encoding) { e.NullZeroDates = true }, change.Column{Type: change.Date}, textValue("0000-00-00"), "null"},
		"TIME beyond a day": {func(e *Encoding) { e.Debezium.TimeMode = " Connect " }, change.Column{Type: change.Time}, textValue("-838:59:59"), "-3020399000"},
	} {
		encoding := debeziumEncoding(test.tune)
		encoding.Debezium.Flatten = true
		got := recordsOf(t, encoding.NewEncoder(Env{Stream: "app"}), orderEvent(test.column, test.value))[0].Value
		if want := `{"id":7,"v":` + test.want + "}"; string(got) != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestDebeziumEvents(t *testing.T) {
	one, absent := numberValue(1), change.Value{}
	for name, test := range map[string]struct {
		tune       func(*Encoding)
		event      func(*change.Event)
		key, value string // the value has this in it
	}{
		"snapshot": {
			func(*Encoding) {}, func(e *change.Event) { e.Op = change.Read }, `{"id":7}`,
			`"snapshot":"incremental","db":"shop","sequence":null,"ts_us":1709634030123000,"ts_ns":1709634030123000000,"table":"orders","server_id":1,` +
				`"gtid":"3e11fa47-71ca-11e1-9e33-c80aa9429562:42","file":"binlog.000003","pos":912,"row":0,"thread":null,"query":null},"transaction":null,"op":"r"`,
		},
		"minimal images": {
			func(*Encoding) {}, func(e *change.Event) {
				e.Op, e.Before, e.After = change.Update, []change.Value{numberValue(7), absent}, []change.Value{absent, one}
			}, `{"id":7}`, `{"before":{"id":7},"after":{"v":1},`,
		},
		"another key": {func(*Encoding) {}, func(e *change.Event) { e.Table.Key = []int{1, 0} }, `{"v":1,"id":7}`, `"after":{"id":7,"v":1}`},
		"names": {
			func(e *Encoding) {
				e.KeyInclude, e.Debezium.TopicPrefix, e.Debezium.Connector = []string{"table", "database"}, "old", "mariadb"
			}, func(*change.Event) {}, `{"__database":"shop","__table":"orders","id":7}`, `"connector":"mariadb","name":"old"`,
		},
	} {
		e := orderEvent(change.Column{Type: change.Int}, one)
		test.event(e)
		records := recordsOf(t, debeziumEncoding(test.tune).NewEncoder(Env{Stream: "app"}), e)
		if len(records) != 1 || string(records[0].Key) != test.key || !strings.Contains(string(records[0].Value), test.value) {
			t.Errorf("%s: %d records, the first %s %s", name, len(records), records[0].Key, records[0].Value)
		}
	}
}

// The servers give most such payloads to integration/peers, which has JsonConverter read them.
func TestDebeziumSchemaDescribesItsPayload(t *testing.T) {
	const id = `{"type":"int32","optional":false,"field":"id"}`
	for name, test := range map[string]struct {
		column          change.Column
		value           change.Value
		fields, payload string
	}{
		"absent": {change.Column{Type: change.Int, Nullable: true, Default: new("5")}, change.Value{}, id, `{"id":7}`},
		"NULL that the definition forbids": {
			change.Column{Type: change.Int, Default: new("5")}, change.Value{State: change.Null},
			id + `,{"type":"int32","optional":true,"field":"v"}`, `{"id":7,"v":null}`,
		},
		"no time of day": {
			change.Column{Type: change.Time}, textValue("-00:00:01"),
			id + `,{"type":"int64","optional":false,"field":"v"}`, `{"id":7,"v":-1000}`,
		},
		"NaN": {
			change.Column{Type: change.Vector}, textValue("\x00\x00\xc0\x7f\x00\x00\x80\x3f"),
			id + `,{"type":"array","items":{"type":"float","optional":true},"optional":false,` +
				`"name":"io.debezium.data.FloatVector","version":1,"field":"v"}`, `{"id":7,"v":[null,1.0]}`,
		},
	} {
		encoder := debeziumEncoding(func(e *Encoding) {
			e.Debezium.Flatten, e.Debezium.ValueSchema, e.Debezium.TimeMode = true, true, "connect"
		}).NewEncoder(Env{Stream: "app"})
		e := orderEvent(test.column, test.value)
		want := `{"schema":{"type":"struct","fields":[` + test.fields + `],"optional":false,"name":"app.shop.orders.Value"},` +
			`"payload":` + test.payload + "}"
		if got := recordsOf(t, encoder, e)[0].Value; string(got) != want {
			t.Errorf("%s:\ngot  %s\nwant %s", name, got, want)
		}
	}
}

func TestDebeziumRefusesTwoFieldsOfOneName(t *testing.T) {
	for added, want := range map[string]error{"op:v": connect.ErrDuplicateField, "op:renamed": nil} {
		encoding := debeziumEncoding(func(e *Encoding) {
			o := &e.Debezium
			o.Flatten, o.ValueSchema, o.AddFields, o.AddFieldsPrefix = true, true, []string{added}, ""
		})
		e := orderEvent(change.Column{Type: change.Int}, numberValue(1))
		if err := encoding.NewEncoder(Env{Stream: "app"}).Encode(e, new(change.Buffer)); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", added, err, want)
		}
	}
}

func TestAvroRefusesATimeThatIsNoTimeOfDay(t *testing.T) {
	registry := newRegistry(t)
	for _, test := range []struct {
		mode, span string
		want       error
	}{
		{"connect", "24:00:00", nil},
		{"connect", "24:00:01", avro.ErrNoTimeOfDay},
		{"connect", "-00:00:01", avro.ErrNoTimeOfDay},
		{"adaptive_time_microseconds", "-838:59:59", nil},
	} {
		encoding := debeziumEncoding(func(e *Encoding) {
			e.Format, e.Avro.RegistryURL, e.Debezium.TimeMode = "avro", registry.URL(), test.mode
		})
		e := orderEvent(change.Column{Type: change.Time}, textValue(test.span))
		if err := encoding.NewEncoder(Env{Stream: test.mode}).Encode(e, new(change.Buffer)); !errors.Is(err, test.want) {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}

func TestDebeziumTruncateNamesItsTopic(t *testing.T) {
	row := orderEvent(change.Column{Type: change.Int}, change.Value{})
	name := row.Table.TableName
	e := &change.Event{Op: change.DDL, Tx: row.Tx, Statement: &change.Statement{
		Kind: change.TruncateTable, Target: name, Changes: []change.TableChange{{Name: name, Old: row.Table, New: row.Table}},
	}}
	records := recordsOf(t, debeziumEncoding(func(e *Encoding) { e.Debezium.Truncates = true }).NewEncoder(Env{Topic: change.TableName.String}), e)
	if len(records) != 1 || records[0].Route.Topic != "shop.orders" {
		t.Errorf("got %+v", records)
	}
}

func TestDebeziumOptionsAreChecked(t *testing.T) {
	err := debeziumEncoding(func(e *Encoding) {
		e.Debezium = DebeziumOptions{TopicPrefix: "a b", AddFields: []string{"op, before"}, AddHeaders: []string{"op"}}
	}).Validate()
	for _, key := range strings.Fields("topic_prefix connector decimal_mode bigint_unsigned_mode time_mode binary_mode flatten_deletes add_fields add_headers") {
		if err == nil || !strings.Contains(err.Error(), "debezium."+key+":") {
			t.Errorf("%s is not among the faults: %v", key, err)
		}
	}
}

// everydayOrder returns an insert into a table of twelve columns.
func everydayOrder() *change.Event {
	e := orderEvent(change.Column{Type: change.BigInt}, numberValue(2212294))
	add := func(name string, column change.Column, value change.Value) {
		column.Name = name
		e.Table.Columns, e.After = append(e.Table.Columns, column), append(e.After, value)
	}
	add("product_id", change.Column{Type: change.Int}, numberValue(94583))
	add("quantity", change.Column{Type: change.Int}, numberValue(3))
	add("amount", change.Column{Type: change.Decimal, Length: 12, Scale: 2}, textValue("2879.47"))
	add("order_no", change.Column{Type: change.VarChar}, textValue("ORD-c4ca4238a0b92382"))
	add("address", change.Column{Type: change.VarChar}, textValue("412 Müller Street, Apt 57, 38211"))
	add("note", change.Column{Type: change.VarChar, Nullable: true}, textValue("front door please call before delivery gi"))
	add("status", change.Column{Type: change.Enum, Labels: []string{"new", "packed"}}, textValue("packed"))
	add("created_at", change.Column{Type: change.DateTime, Scale: 6}, textValue("2026-06-29 06:17:54.375583"))
	add("updated_at", change.Column{Type: change.Timestamp}, textValue("2026-09-15 23:21:50"))
	add("attrs", change.Column{Type: change.JSON}, textValue(`{"n": 512, "ch": "store", "gift": false}`))
	return e
}

// debeziumEncoders returns an encoder for each shape of message.
func debeziumEncoders(t testing.TB) map[string]change.Encoder {
	registry := newRegistry(t)
	encoders := map[string]change.Encoder{}
	for name, tune := range map[string]func(*Encoding){
		"plain":   func(*Encoding) {},
		"schemas": func(e *Encoding) { e.Debezium.KeySchema, e.Debezium.ValueSchema = true, true },
		"avro":    func(e *Encoding) { e.Format, e.Avro.RegistryURL = "avro", registry.URL() },
		"flatten": func(e *Encoding) {
			o := &e.Debezium
			o.Flatten, o.FlattenDeletes, o.AddFields = true, "rewrite", []string{"op", "source.ts_ms"}
			o.DecimalMode, o.BinaryMode, o.BigintUnsignedMode, o.TimeMode = "double", "hex", "precise", "connect"
		},
	} {
		encoders[name] = debeziumEncoding(tune).NewEncoder(Env{Stream: "app"})
	}
	return encoders
}

func TestDebeziumAllocatesNothing(t *testing.T) {
	insert := everydayOrder()
	for _, extra := range []change.Column{
		{Name: "point", Type: change.Geometry, Declared: "point"}, {Name: "shape", Type: change.Geometry}, {Name: "blob", Type: change.Blob},
		{Name: "bits", Type: change.Bit, Length: 9}, {Name: "big", Type: change.BigInt, Unsigned: true}, {Name: "span", Type: change.Time},
	} {
		insert.Table.Columns, insert.After = append(insert.Table.Columns, extra), append(insert.After, textValue("01:02:03"))
	}
	deletion, move := *insert, *insert
	deletion.Op, deletion.Before, deletion.After = change.Delete, insert.After, nil
	move.Op, move.Before = change.Update, slices.Clone(insert.After)
	move.Before[0].Num++
	repair := deletion
	repair.Before = append([]change.Value{insert.After[0]}, make([]change.Value, len(insert.After)-1)...)
	for name, encoder := range debeziumEncoders(t) {
		var out change.Buffer
		// The headers of a changed key take one allocation in a hundred rows, which this rounds away.
		if n := testing.AllocsPerRun(100, func() {
			out.Reset()
			for _, e := range []*change.Event{insert, &deletion, &move, &repair} {
				if err := encoder.Encode(e, &out); err != nil {
					t.Fatal(err)
				}
			}
		}); n != 0 {
			t.Errorf("%s: %v allocations", name, n)
		}
	}
}

func BenchmarkDebezium(b *testing.B) {
	e := everydayOrder()
	for name, encoder := range debeziumEncoders(b) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(recordsOf(b, encoder, e)[0].Value)))
			b.ReportAllocs()
			var out change.Buffer
			for b.Loop() {
				out.Reset()
				if err := encoder.Encode(e, &out); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
