package canal

import (
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
)

// packetWriter writes a Packet of Messages of Entries.
//
// Canal's classes are proto2, so a field that it sets is written even when it is zero,
// and readers rely on that: an absent eventType reads as UPDATE.
type packetWriter struct {
	gtid         GTIDMode
	transactions bool
}

// Field numbers, by message, and the constants that they take.
const (
	packetType, packetBody       = 3, 5
	messagesBatchID, messagesAll = 1, 2

	entryHeader, entryType, entryStoreValue = 1, 2, 3

	headerVersion, headerLogfileName, headerLogfileOffset, headerServerID = 1, 2, 3, 4
	headerEncoding, headerExecuteTime, headerSourceType                   = 5, 6, 7
	headerSchemaName, headerTableName, headerEventLength                  = 8, 9, 10
	headerEventType, headerProps, headerGTID                              = 11, 12, 13

	changeTableID, changeEventType, changeIsDDL, changeSQL = 1, 2, 10, 11
	changeRowDatas, changeDDLSchemaName                    = 12, 14

	rowBefore, rowAfter, rowProps = 1, 2, 3

	columnIndex, columnSQLType, columnName, columnIsKey       = 1, 2, 3, 4
	columnUpdated, columnIsNull, columnValue, columnMySQLType = 5, 6, 8, 10

	beginThreadID, endTransactionID = 4, 2
	pairKey, pairValue              = 1, 2

	messagesPacket, mysqlSource     = 7, 2
	beginEntry, dataEntry, endEntry = 1, 2, 3
)

func (w *packetWriter) appendRow(dst []byte, e *change.Event, t *table, m *message) []byte {
	enclose := w.transactions && e.Op != change.Read
	dst, packet := openPacket(dst, m.Seq)
	if enclose && m.first && e.Origin.InTx == 0 {
		dst = w.appendBegin(dst, e)
	}
	kind := rowType(m.Op)
	dst, entry := w.openEntry(dst, e, dataEntry, header{e.Table.TableName, e.Origin.Offset, e.Origin.Size, kind})
	dst = appendNumber(dst, changeTableID, e.Origin.TableID)
	dst = appendBool(appendNumber(dst, changeEventType, uint64(kind)), changeIsDDL, false)
	dst, row := openField(dst, changeRowDatas)
	dst = t.appendColumns(dst, rowBefore, m.Before, nil)
	if m.Op != change.Delete {
		dst = t.appendColumns(dst, rowAfter, m.data, m)
	}
	for _, name := range e.Omitted {
		dst = appendPair(dst, rowProps, "omitted", name)
	}
	dst = entry.close(row.close(dst))
	if enclose && m.last && e.Last {
		dst = w.appendEnd(dst, e)
	}
	return packet.close(dst)
}

func (w *packetWriter) appendDDL(dst []byte, e *change.Event, kind eventType) []byte {
	dst, packet := openPacket(dst, e.Seq)
	dst, entry := w.openEntry(dst, e, dataEntry, header{e.Statement.Target, e.Origin.Offset, e.Origin.Size, kind})
	dst = appendBool(appendNumber(dst, changeEventType, uint64(kind)), changeIsDDL, true)
	dst = appendString(dst, changeSQL, strings.ToValidUTF8(e.Statement.SQL, "\uFFFD"))
	if e.Statement.Database != "" {
		dst = appendString(dst, changeDDLSchemaName, e.Statement.Database)
	}
	return packet.close(entry.close(dst))
}

func (w *packetWriter) appendBegin(dst []byte, e *change.Event) []byte {
	dst, entry := w.openEntry(dst, e, beginEntry, header{offset: e.Tx.Position.Offset})
	return entry.close(appendNumber(dst, beginThreadID, uint64(e.Tx.Thread)))
}

func (w *packetWriter) appendEnd(dst []byte, e *change.Event) []byte {
	dst, entry := w.openEntry(dst, e, endEntry, header{offset: e.Tx.End})
	dst, id := openField(dst, endTransactionID)
	return entry.close(id.close(strconv.AppendUint(dst, e.Tx.XID, 10)))
}

// header is what differs between the headers of one event's entries.
type header struct {
	name   change.TableName
	offset uint64
	size   uint32
	kind   eventType // 0 for the begin and end of a transaction
}

// openPacket writes the start of a packet, up to where the entries go.
func openPacket(dst []byte, batch uint64) ([]byte, field) {
	dst, body := openField(appendNumber(dst, packetType, messagesPacket), packetBody)
	return appendNumber(dst, messagesBatchID, batch), body
}

// entry is an Entry whose storeValue is being written.
type entry struct{ whole, value field }

func (e entry) close(dst []byte) []byte { return e.whole.close(e.value.close(dst)) }

func (w *packetWriter) openEntry(dst []byte, e *change.Event, kind uint64, h header) ([]byte, entry) {
	dst, whole := openField(dst, messagesAll)
	dst, head := openField(dst, entryHeader)
	dst = head.close(w.appendHeader(dst, e, h))
	dst, value := openField(appendNumber(dst, entryType, kind), entryStoreValue)
	return dst, entry{whole, value}
}

func (w *packetWriter) appendHeader(dst []byte, e *change.Event, h header) []byte {
	dst = appendNumber(dst, headerVersion, 1)
	dst = appendString(dst, headerLogfileName, e.Tx.Position.File)
	dst = appendNumber(dst, headerLogfileOffset, h.offset)
	dst = appendNumber(dst, headerServerID, uint64(e.Tx.ServerID))
	dst = appendString(dst, headerEncoding, "UTF-8")
	dst = appendNumber(dst, headerExecuteTime, uint64(format.Seconds(e))*1000)
	dst = appendNumber(dst, headerSourceType, mysqlSource)
	dst = appendString(dst, headerSchemaName, h.name.Database)
	if h.kind != queryEvent {
		dst = appendString(dst, headerTableName, h.name.Name)
	}
	dst = appendNumber(dst, headerEventLength, uint64(h.size))
	if h.kind != 0 {
		dst = appendNumber(dst, headerEventType, uint64(h.kind))
	}
	withGTID := w.gtid == TransactionGTID && !e.Tx.GTID.IsZero()
	if withGTID {
		var pair field
		dst, pair = openField(dst, headerProps)
		dst = pair.close(appendGTID(appendString(dst, pairKey, "curtGtid"), pairValue, e.Tx.GTID))
	}
	if h.kind != 0 && e.Table != nil {
		dst = appendPair(dst, headerProps, "rowsCount", "1")
	}
	if withGTID {
		dst = appendGTID(dst, headerGTID, e.Tx.GTID)
	}
	return dst
}

// wireColumn holds the encoded fields of a Column that do not depend on its value.
type wireColumn struct{ nameAndIsKey, mysqlType []byte }

func wireColumns(t *change.Table) []wireColumn {
	columns := make([]wireColumn, len(t.Columns))
	for i := range t.Columns {
		isKey := t.KeyIsPrimary && slices.Contains(t.Key, i)
		columns[i].nameAndIsKey = appendBool(appendString(nil, columnName, t.Columns[i].Name), columnIsKey, isKey)
		columns[i].mysqlType = appendString(nil, columnMySQLType, t.Columns[i].Declared)
	}
	return columns
}

// appendColumns appends a before image, or the after image of m.
func (t *table) appendColumns(dst []byte, number protowire.Number, image []change.Value, m *message) []byte {
	for i := range image {
		f, v := &t.fields[i], &image[i]
		if v.State == change.Absent {
			continue
		}
		var column, value field
		dst, column = openField(dst, number)
		dst = appendNumber(appendNumber(dst, columnIndex, uint64(i)), columnSQLType, uint64(sqlType(f, v)))
		dst = append(dst, t.wire[i].nameAndIsKey...)
		dst = appendBool(dst, columnUpdated, m != nil && (m.Before == nil || !m.Before[i].Equal(*v)))
		isNull := f.IsNull(v)
		dst = appendBool(dst, columnIsNull, isNull)
		if !isNull {
			dst, value = openField(dst, columnValue)
			dst = value.close(appendText(dst, f.Type, f.Unsigned, v, t.style))
		}
		dst = column.close(append(dst, t.wire[i].mysqlType...))
	}
	return dst
}
