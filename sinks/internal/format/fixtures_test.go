package format_test

import (
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
	"github.com/millrace-cdc/millrace/sinks/internal/format/canal"
	"github.com/millrace-cdc/millrace/sinks/internal/format/envelope"
)

type newEncoder = func(format.Options) change.Encoder

var formats = map[string]newEncoder{"json": envelope.NewEncoder, "canal-json": newCanalJSON}

func newCanalJSON(options format.Options) change.Encoder {
	return canal.NewJSONEncoder(canal.Options{Options: options})
}

var absent, null = change.Value{}, change.Value{State: change.Null}

func num(n int64) change.Value     { return change.Value{State: change.Present, Num: uint64(n)} }
func float(f float64) change.Value { return num(int64(math.Float64bits(f))) }
func text(s string) change.Value   { return member(s, 0) }

func member(s string, n uint64) change.Value {
	return change.Value{State: change.Present, Data: []byte(s), Num: n}
}

func image(values ...change.Value) []change.Value { return values }

func newTable(key []int, columns ...change.Column) *change.Table {
	name := change.TableName{Database: "shop", Name: "orders"}
	return &change.Table{TableName: name, Columns: columns, Key: key, KeyIsPrimary: key != nil}
}

var orders = newTable([]int{0},
	change.Column{Name: "id", Type: change.BigInt, Declared: "bigint unsigned", Unsigned: true},
	change.Column{Name: "qty", Type: change.Int, Declared: "int"},
	change.Column{Name: "note", Type: change.VarChar, Declared: "varchar(20)"},
)

func newEvent(op change.Op, table *change.Table, before, after []change.Value) *change.Event {
	return &change.Event{
		Op: op, Seq: 12, Table: table, Before: before, After: after,
		Origin: change.Origin{Seconds: 1700000000},
		Tx: &change.Transaction{
			Position: change.Position{File: "binlog.000003", Offset: 912},
			GTID:     change.GTID{Source: "3e11fa47-71ca-11e1-9e33-c80aa9429562", Number: 42},
			ServerID: 1,
			Time:     time.UnixMilli(1709634030123),
		},
	}
}

func newDDL(kind change.StatementKind, table, sql string) *change.Event {
	e := newEvent(change.DDL, nil, nil, nil)
	e.Statement = &change.Statement{SQL: sql, Kind: kind, Target: change.TableName{Database: "shop", Name: table}}
	return e
}

// encode returns each record as "KEY VALUE", with - for a null one. The clock
// stands at 1700000000123 ms.
func encode(t *testing.T, encoder change.Encoder, e *change.Event) (records []string) {
	t.Helper()
	var out change.Buffer
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.UnixMilli(1700000000123)))
		if err := encoder.Encode(e, &out); err != nil {
			t.Fatal(err)
		}
	})
	show := func(b []byte) string {
		if b == nil {
			return "-"
		}
		return string(b)
	}
	for _, r := range out.Records {
		records = append(records, show(r.Key)+" "+show(r.Value))
	}
	return records
}

func expect(t *testing.T, encoder change.Encoder, e *change.Event, want ...string) {
	t.Helper()
	if got := encode(t, encoder, e); !slices.Equal(got, want) {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}
