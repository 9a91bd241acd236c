package canal

import (
	"strconv"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
)

// flatWriter writes Canal's FlatMessage, whose members are in alphabetical order.
type flatWriter struct{ gtid GTIDMode }

func (w *flatWriter) appendRow(dst []byte, e *change.Event, t *table, m *message) []byte {
	dst = t.appendData(append(dst, `{"data":[`...), m.data)
	dst = append(append(dst, `],"database":`...), t.database...)
	dst = w.appendOrigin(dst, e, m.Seq)
	dst = t.appendMySQLTypes(append(dst, `,"isDdl":false,"mysqlType":`...), m.data)
	if m.Op == change.Update {
		dst = append(t.appendOld(append(dst, `,"old":[`...), &m.Row), ']')
	} else {
		dst = append(dst, `,"old":null`...)
	}
	if len(e.Omitted) > 0 {
		dst = format.AppendStrings(append(dst, `,"omitted":`...), e.Omitted)
	}
	dst = append(append(dst, `,"pkNames":`...), t.pkNames...)
	dst = t.appendSQLTypes(append(dst, `,"sql":"","sqlType":`...), m.data)
	dst = append(append(dst, `,"table":`...), t.name...)
	return appendEnd(dst, rowType(m.Op))
}

func (w *flatWriter) appendDDL(dst []byte, e *change.Event, kind eventType) []byte {
	dst = format.AppendString(append(dst, `{"data":null,"database":`...), e.Statement.Target.Database)
	dst = w.appendOrigin(dst, e, e.Seq)
	dst = append(dst, `,"isDdl":true,"mysqlType":null,"old":null,"pkNames":null,"sql":`...)
	dst = format.AppendString(dst, e.Statement.SQL)
	dst = format.AppendString(append(dst, `,"sqlType":null,"table":`...), e.Statement.Target.Name)
	return appendEnd(dst, kind)
}

func (w *flatWriter) appendOrigin(dst []byte, e *change.Event, seq uint64) []byte {
	dst = strconv.AppendInt(append(dst, `,"es":`...), format.Seconds(e)*1000, 10)
	switch {
	case w.gtid == TransactionGTID && !e.Tx.GTID.IsZero():
		dst = append(e.Tx.GTID.Append(append(dst, `,"gtid":"`...)), '"')
	case w.gtid != AbsentGTID:
		dst = append(dst, `,"gtid":""`...)
	}
	return strconv.AppendUint(append(dst, `,"id":`...), seq, 10)
}

func appendEnd(dst []byte, kind eventType) []byte {
	dst = strconv.AppendInt(append(dst, `,"ts":`...), time.Now().UnixMilli(), 10)
	return append(append(append(dst, `,"type":"`...), eventTypeNames[kind]...), `"}`...)
}
