package format_test

import (
	"slices"
	"testing"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
	"github.com/millrace-cdc/millrace/sinks/internal/format/canal"
	"github.com/millrace-cdc/millrace/sinks/internal/format/maxwell"
)

var allFormats = map[string]newEncoder{
	"json": formats["json"], "canal-json": newCanalJSON, "canal-protobuf": newCanalProtobuf, "maxwell": newMaxwell,
	"canal-json with options": func(options format.Options) change.Encoder {
		return canal.NewJSONEncoder(canal.Options{Options: options, Zone: time.FixedZone("", 3600), GTID: canal.TransactionGTID})
	},
	"canal-protobuf with options": func(options format.Options) change.Encoder {
		return canal.NewProtobufEncoder(canal.Options{Options: options, TransactionEntries: true, GTID: canal.TransactionGTID})
	},
	"maxwell with options": func(options format.Options) change.Encoder {
		return maxwell.NewEncoder(maxwell.Options{
			Options: options, ArrayKeys: true, SplitKeyChanges: true, Position: true, GTID: true, PushTimestamp: true, PrimaryKeys: true,
		})
	},
}

// typicalEvents returns changes to an everyday table of twelve columns.
func typicalEvents() (insert, update *change.Event) {
	table := newTable([]int{0})
	var row []change.Value
	add := func(name string, kind change.Type, declared string, v change.Value) {
		table.Columns = append(table.Columns, change.Column{Name: name, Type: kind, Declared: declared})
		row = append(row, v)
	}
	add("id", change.BigInt, "bigint", num(734211))
	add("customer_id", change.Int, "int", num(2212294))
	add("product_id", change.Int, "int", num(94583))
	add("quantity", change.Int, "int", num(3))
	add("amount", change.Decimal, "decimal(12,2)", text("2879.47"))
	add("order_no", change.VarChar, "varchar(32)", text("ORD-c4ca4238a0b92382"))
	add("address", change.VarChar, "varchar(128)", text("412 Müller Street, Apt 57, 38211"))
	add("note", change.VarChar, "varchar(255)", text("front door please call before delivery gi"))
	add("status", change.Enum, "enum('new','paid','packed','shipped','cancelled')", member("packed", 3))
	add("created_at", change.DateTime, "datetime(6)", text("2026-06-29 06:17:54.375583"))
	add("updated_at", change.Timestamp, "timestamp", text("2026-09-15 23:21:50"))
	add("attrs", change.JSON, "json", text(`{"n": 512, "ch": "store", "gift": false}`))
	changed := slices.Clone(row)
	changed[3], changed[8] = num(4), member("paid", 2)
	return newEvent(change.Insert, table, nil, row), newEvent(change.Update, table, row, changed)
}

func TestNoAllocations(t *testing.T) {
	insert, update := typicalEvents()
	partial := newEvent(change.Update, orders, onlyID, image(absent, num(4), absent))
	partial.Omitted = []string{"a column whose name is too long for a buffer on the stack"}
	events := []*change.Event{insert, update, partial, newEvent(change.Update, orders, seven, eight)}
	polygon := "\x00\x00\x00\x00\x01\x03\x00\x00\x00\x01\x00\x00\x00\x01\x00\x00\x00xxxxxxx@yyyyyyy@"
	events = append(events,
		newEvent(change.Insert, newTable(nil, signed(change.Geometry)), nil, image(text(polygon))),
		newEvent(change.Insert, newTable([]int{0}, signed(change.VarChar)), nil, image(text("😀"))))
	for _, test := range values {
		events = append(events, newEvent(change.Delete, newTable([]int{0}, test.column), image(test.value), nil))
	}
	for name, newEncoder := range allFormats {
		encoder := newEncoder(format.Options{Tombstones: true, KeyTable: true, NullZeroDates: true})
		var out change.Buffer
		if n := testing.AllocsPerRun(10, func() {
			out.Reset()
			for i, e := range events {
				e.Tx.Position.Offset = uint64(i) // a transaction for each row
				if err := encoder.Encode(e, &out); err != nil {
					t.Fatal(err)
				}
			}
		}); n != 0 {
			t.Errorf("%s: %v allocations", name, n)
		}
	}
}

func BenchmarkEncode(b *testing.B) {
	insert, update := typicalEvents()
	for _, name := range []string{"json", "canal-json", "canal-protobuf", "maxwell"} {
		run := func(workload string, e *change.Event, rowsInTx int) {
			b.Run(name+"/"+workload, func(b *testing.B) {
				encoder := allFormats[name](format.Options{})
				var out change.Buffer
				b.ReportAllocs()
				for i := 0; b.Loop(); i++ {
					out.Reset()
					e.Tx.Position.Offset = uint64(1e6 + i/rowsInTx)
					if err := encoder.Encode(e, &out); err != nil {
						b.Fatal(err)
					}
				}
				b.SetBytes(int64(len(out.Bytes)))
			})
		}
		run("bulk-insert", insert, 1000)
		run("single-update", update, 1)
	}
}
