// Package canal is the canal-json format: Alibaba Canal's flat message, with
// one row in each. docs/formats.md lists where it departs from Canal.
package canal

import (
	"slices"
	"strconv"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
)

type encoder struct {
	tables format.Cache[table]
	merged []change.Value // see data
}

// NewEncoder returns an encoder for one goroutine.
func NewEncoder(options format.Options) change.Encoder {
	return &encoder{tables: format.NewCache(func(t *change.Table) *table { return newTable(t, options) })}
}

func (enc *encoder) Encode(e *change.Event, out *change.Buffer) error {
	switch e.Op {
	case change.Insert, change.Update, change.Delete, change.Read:
		t := enc.tables.Get(e.Table)
		var space [2]format.Row
		rows := format.Split(e, t.key.Columns, &space)
		for i := range rows {
			start := len(out.Bytes)
			out.Bytes = enc.appendRow(out.Bytes, e, t, &rows[i])
			t.key.Add(out, e, &rows[i], start)
		}
		clear(enc.merged) // its values were borrowed
	case change.DDL:
		if kind := statementTypes[e.Statement.Kind]; kind != "" {
			start := len(out.Bytes)
			out.Bytes = appendDDL(out.Bytes, e, kind)
			out.Add(e, nil, format.Tail(out, start))
		}
	}
	return nil
}

// statementTypes lacks ALTER DATABASE, for which Canal has no message.
var statementTypes = map[change.StatementKind]string{
	change.CreateTable:    "CREATE",
	change.AlterTable:     "ALTER",
	change.RenameTable:    "RENAME",
	change.TruncateTable:  "TRUNCATE",
	change.DropTable:      "ERASE",
	change.CreateIndex:    "CINDEX",
	change.DropIndex:      "DINDEX",
	change.CreateDatabase: "QUERY",
	change.DropDatabase:   "QUERY",
}

func rowType(op change.Op) string {
	switch op {
	case change.Update:
		return "UPDATE"
	case change.Delete:
		return "DELETE"
	}
	return "INSERT" // snapshot rows too: Flink fails on a type that it does not know
}

func (enc *encoder) appendRow(dst []byte, e *change.Event, t *table, row *format.Row) []byte {
	data := enc.data(row, t.key.Columns)
	dst = t.appendData(append(dst, `{"data":[`...), data)
	dst = append(append(dst, `],"database":`...), t.database...)
	dst = appendOrigin(dst, e, row.Seq)
	dst = t.appendMySQLTypes(append(dst, `,"isDdl":false,"mysqlType":`...), data)
	if row.Op == change.Update {
		dst = append(t.appendOld(append(dst, `,"old":[`...), row), ']')
	} else {
		dst = append(dst, `,"old":null`...)
	}
	if len(e.Omitted) > 0 {
		dst = format.AppendStrings(append(dst, `,"omitted":`...), e.Omitted)
	}
	dst = append(append(dst, `,"pkNames":`...), t.pkNames...)
	dst = t.appendSQLTypes(append(dst, `,"sql":"","sqlType":`...), data)
	dst = append(append(dst, `,"table":`...), t.name...)
	return appendEnd(dst, rowType(row.Op))
}

// data returns the image that a message shows. A MINIMAL update's after image
// lacks the key, without which nobody could apply it, so the key is added.
func (enc *encoder) data(row *format.Row, key []int) []change.Value {
	if row.Op == change.Delete {
		return row.Before
	}
	if !slices.ContainsFunc(key, func(i int) bool { return row.After[i].State == change.Absent }) {
		return row.After
	}
	enc.merged = append(enc.merged[:0], row.After...)
	for _, i := range key {
		enc.merged[i] = *row.Value(i)
	}
	return enc.merged
}

func appendDDL(dst []byte, e *change.Event, kind string) []byte {
	dst = format.AppendString(append(dst, `{"data":null,"database":`...), e.Statement.Target.Database)
	dst = appendOrigin(dst, e, e.Seq)
	dst = append(dst, `,"isDdl":true,"mysqlType":null,"old":null,"pkNames":null,"sql":`...)
	dst = format.AppendString(dst, e.Statement.SQL)
	dst = format.AppendString(append(dst, `,"sqlType":null,"table":`...), e.Statement.Target.Name)
	return appendEnd(dst, kind)
}

func appendOrigin(dst []byte, e *change.Event, seq uint64) []byte {
	seconds := int64(e.Origin.Seconds)
	if seconds == 0 { // a snapshot's row comes from no binlog event
		seconds = max(e.Tx.Time.Unix(), 0)
	}
	dst = strconv.AppendInt(append(dst, `,"es":`...), seconds*1000, 10)
	return strconv.AppendUint(append(dst, `,"gtid":"","id":`...), seq, 10)
}

func appendEnd(dst []byte, kind string) []byte {
	dst = strconv.AppendInt(append(dst, `,"ts":`...), time.Now().UnixMilli(), 10)
	return append(append(append(dst, `,"type":"`...), kind...), `"}`...)
}
