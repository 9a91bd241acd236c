package format_test

import (
	"strings"
	"testing"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
	"github.com/millrace-cdc/millrace/sinks/internal/format/envelope"
)

// Consumers depend on these bytes. A change to them is a new format.

func source(seq string) string {
	return `"source":{"db":"shop","table":"orders","server_id":1,"file":"binlog.000003","pos":912,` +
		`"gtid":"3e11fa47-71ca-11e1-9e33-c80aa9429562:42","seq":` + seq + `,"ts_ms":1709634030123}`
}

var (
	seven  = image(num(7), num(3), null)
	noted  = image(num(7), num(3), text("hi"))
	eight  = image(num(8), num(3), null)
	onlyID = image(num(7), absent, absent)
)

func TestJSON(t *testing.T) {
	const sevenText, eightText = `{"id":7,"qty":3,"note":null}`, `{"id":8,"qty":3,"note":null}`
	enc, end := envelope.NewEncoder(format.Options{}), ","+source("12")+"}"

	expect(t, enc, newEvent(change.Insert, orders, nil, seven), `{"id":7} {"op":"c","before":null,"after":`+sevenText+end)
	expect(t, enc, newEvent(change.Read, orders, nil, seven), `{"id":7} {"op":"r","before":null,"after":`+sevenText+end)
	expect(t, enc, newEvent(change.Delete, orders, seven, nil), `{"id":7} {"op":"d","before":`+sevenText+`,"after":null`+end)
	expect(t, enc, newEvent(change.Update, orders, seven, noted),
		`{"id":7} {"op":"u","before":`+sevenText+`,"after":{"id":7,"qty":3,"note":"hi"}`+end)
	expect(t, enc, newEvent(change.Update, orders, seven, eight),
		`{"id":7} {"op":"d","before":`+sevenText+`,"after":null`+end,
		`{"id":8} {"op":"c","before":null,"after":`+eightText+`,`+source("13")+`}`)

	expect(t, enc, newEvent(change.Update, orders, onlyID, image(absent, num(4), absent)),
		`{"id":7} {"op":"u","before":{"id":7},"after":{"qty":4}`+end)
	expect(t, enc, newEvent(change.Update, orders, onlyID, image(num(8), absent, absent)),
		`{"id":8} {"op":"u","before":{"id":7},"after":{"id":8}`+end)
	expect(t, enc, newEvent(change.Insert, orders, nil, image(absent, absent, absent)), `{} {"op":"c","before":null,"after":{}`+end)

	large := newEvent(change.Update, orders, image(num(7), num(3), absent), image(num(8), num(3), absent))
	large.Omitted = []string{"note"}
	expect(t, enc, large,
		`{"id":7} {"op":"d","before":{"id":7,"qty":3},"after":null,`+source("12")+`,"omitted":["note"]}`,
		`{"id":8} {"op":"c","before":null,"after":{"id":8,"qty":3},`+source("13")+`,"omitted":["note"]}`)

	expect(t, enc, newDDL(change.AlterTable, "orders", "ALTER TABLE orders\n\tADD c INT"),
		`- {"op":"ddl","sql":"ALTER TABLE orders\n\tADD c INT"`+end)
	expect(t, enc, newDDL(change.DropDatabase, "", "DROP DATABASE shop"),
		`- {"op":"ddl","sql":"DROP DATABASE shop"`+strings.Replace(end, `"orders"`, "null", 1))
}

func TestJSONSourceFollowsAReusedTransaction(t *testing.T) {
	enc, e := envelope.NewEncoder(format.Options{}), newEvent(change.Delete, orders, onlyID, nil)
	const start = `{"id":7} {"op":"d","before":{"id":7},"after":null,`
	expect(t, enc, e, start+source("12")+"}")
	*e.Tx = change.Transaction{Position: change.Position{File: `a"b.000004`, Offset: 1 << 32}, ServerID: 2, Time: time.UnixMilli(5)}
	expect(t, enc, e, start+
		`"source":{"db":"shop","table":"orders","server_id":2,"file":"a\"b.000004","pos":4294967296,"gtid":null,"seq":12,"ts_ms":5}}`)
}

func TestCanalJSON(t *testing.T) {
	enc := newCanalJSON(format.Options{})
	expect(t, enc, newEvent(change.Update, orders, seven, noted),
		`{"id":7} {"data":[{"id":"7","qty":"3","note":"hi"}],"database":"shop","es":1700000000000,"gtid":"","id":12,"isDdl":false,`+
			`"mysqlType":{"id":"bigint unsigned","qty":"int","note":"varchar(20)"},"old":[{"note":null}],"pkNames":["id"],"sql":"",`+
			`"sqlType":{"id":-5,"qty":4,"note":12},"table":"orders","ts":1700000000123,"type":"UPDATE"}`)

	whole := func(id, es, seq, kind string) string {
		return `{"id":` + id + `} {"data":[{"id":"` + id + `","qty":"3","note":null}],"database":"shop","es":` + es + `,"gtid":"","id":` + seq +
			`,"isDdl":false,"mysqlType":{"id":"bigint unsigned","qty":"int","note":"varchar(20)"},"old":null,"pkNames":["id"],"sql":"",` +
			`"sqlType":{"id":-5,"qty":4,"note":12},"table":"orders","ts":1700000000123,"type":"` + kind + `"}`
	}
	expect(t, enc, newEvent(change.Update, orders, seven, eight),
		whole("7", "1700000000000", "12", "DELETE"), whole("8", "1700000000000", "13", "INSERT"))
	copied := newEvent(change.Read, orders, nil, seven)
	copied.Origin = change.Origin{}
	expect(t, enc, copied, whole("7", "1709634030000", "12", "INSERT"))

	partial := newEvent(change.Update, orders, onlyID, image(absent, num(4), absent))
	partial.Omitted = []string{"note"}
	expect(t, enc, partial,
		`{"id":7} {"data":[{"id":"7","qty":"4"}],"database":"shop","es":1700000000000,"gtid":"","id":12,"isDdl":false,`+
			`"mysqlType":{"id":"bigint unsigned","qty":"int"},"old":[{}],"omitted":["note"],"pkNames":["id"],"sql":"",`+
			`"sqlType":{"id":-5,"qty":4},"table":"orders","ts":1700000000123,"type":"UPDATE"}`)
	expect(t, enc, newEvent(change.Update, orders, onlyID, image(num(8), absent, absent)),
		`{"id":8} {"data":[{"id":"8"}],"database":"shop","es":1700000000000,"gtid":"","id":12,"isDdl":false,`+
			`"mysqlType":{"id":"bigint unsigned"},"old":[{"id":"7"}],"pkNames":["id"],"sql":"",`+
			`"sqlType":{"id":-5},"table":"orders","ts":1700000000123,"type":"UPDATE"}`)

	for kind, want := range map[change.StatementKind]string{
		change.CreateTable: "CREATE", change.AlterTable: "ALTER", change.RenameTable: "RENAME", change.TruncateTable: "TRUNCATE",
		change.DropTable: "ERASE", change.CreateIndex: "CINDEX", change.DropIndex: "DINDEX",
		change.CreateDatabase: "QUERY", change.DropDatabase: "QUERY",
	} {
		expect(t, enc, newDDL(kind, "orders", string(kind)),
			`- {"data":null,"database":"shop","es":1700000000000,"gtid":"","id":12,"isDdl":true,"mysqlType":null,"old":null,"pkNames":null,`+
				`"sql":"`+string(kind)+`","sqlType":null,"table":"orders","ts":1700000000123,"type":"`+want+`"}`)
	}
	expect(t, enc, newDDL(change.AlterDatabase, "", "ALTER DATABASE shop CHARSET latin1"))
}

func TestCanalNamesOnlyAPrimaryKeyAndInTableOrder(t *testing.T) {
	for primary, want := range map[bool]string{true: `"pkNames":["id","qty"],`, false: `"pkNames":null,`} {
		table := newTable([]int{1, 0}, orders.Columns...)
		table.KeyIsPrimary = primary
		if got := encode(t, newCanalJSON(format.Options{}), newEvent(change.Insert, table, nil, seven)); !strings.Contains(got[0], want) {
			t.Errorf("%s lacks %s", got[0], want)
		}
	}
}
