// Package canal holds the formats of Alibaba Canal: canal-json, its flat message,
// and canal-protobuf. Each record has one row. docs/canal.md lists where they
// depart from Canal.
package canal

import (
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
)

// Options tune both formats.
type Options struct {
	format.Options
	// Zone is the time zone of TIMESTAMP values outside keys. Nil is UTC.
	Zone *time.Location
	// ShortDecimals writes 12.00 as 12.0, as Canal does up to 1.1.7.
	ShortDecimals bool
	// NullKeys leaves out keys, and with them tombstones.
	NullKeys bool
	// KeepKeyChanges sends a key update as one update.
	KeepKeyChanges bool
	GTID           GTIDMode
	// TransactionEntries adds protobuf entries before a transaction's first row
	// and after its last, in those rows' records.
	TransactionEntries bool
}

// GTIDMode selects the value of a message's GTID field.
type GTIDMode uint8

// Values of GTIDMode.
const (
	EmptyGTID GTIDMode = iota
	TransactionGTID
	AbsentGTID
)

// A writer appends the messages of one format.
type writer interface {
	appendRow(dst []byte, e *change.Event, t *table, m *message) []byte
	appendDDL(dst []byte, e *change.Event, kind eventType) []byte
}

// message is one of the one or two messages made from a row event.
type message struct {
	format.Row
	// data is the row after the change, or before a delete.
	data        []change.Value
	first, last bool // of the event's messages
}

type encoder struct {
	options Options
	writer  writer
	tables  format.Cache[table]

	// These borrow from the current event.
	message message
	merged  []change.Value
}

// NewJSONEncoder returns a canal-json encoder for one goroutine.
func NewJSONEncoder(options Options) change.Encoder {
	return newEncoder(options, &flatWriter{gtid: options.GTID})
}

// NewProtobufEncoder returns a canal-protobuf encoder for one goroutine.
func NewProtobufEncoder(options Options) change.Encoder {
	return newEncoder(options, &packetWriter{gtid: options.GTID, transactions: options.TransactionEntries})
}

func newEncoder(options Options, w writer) *encoder {
	return &encoder{options: options, writer: w, tables: format.NewCache(func(t *change.Table) *table { return newTable(t, options) })}
}

func (enc *encoder) Encode(e *change.Event, out *change.Buffer) error {
	switch e.Op {
	case change.Insert, change.Update, change.Delete, change.Read:
		enc.encodeRow(e, out)
	case change.DDL:
		if kind, ok := statementTypes[e.Statement.Kind]; ok {
			start := len(out.Bytes)
			out.Bytes = enc.writer.appendDDL(out.Bytes, e, kind)
			out.Add(e, nil, format.Tail(out, start))
		}
	}
	return nil
}

func (enc *encoder) encodeRow(e *change.Event, out *change.Buffer) {
	t, splitOn := enc.tables.Get(e.Table), e.Table.Key
	if enc.options.KeepKeyChanges {
		splitOn = nil
	}
	reserve(e, out)
	var space [2]format.Row
	rows := format.Split(e, splitOn, &space)
	for i, row := range rows {
		enc.message = message{Row: row, data: enc.data(&row, e.Table.Key), first: i == 0, last: i == len(rows)-1}
		start := len(out.Bytes)
		out.Bytes = enc.writer.appendRow(out.Bytes, e, t, &enc.message)
		t.key.Add(out, e, &row, start)
	}
	enc.message = message{}
	clear(enc.merged)
}

// data returns the image that a message shows. A MINIMAL update's after image lacks the
// key, which consumers need to apply it, so the key is added.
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

// eventType is a value of Canal's EventType.
type eventType uint8

const (
	insertEvent eventType = iota + 1
	updateEvent
	deleteEvent
	createEvent
	alterEvent
	eraseEvent
	queryEvent
	truncateEvent
	renameEvent
	createIndexEvent
	dropIndexEvent
)

var eventTypeNames = [...]string{
	insertEvent: "INSERT", updateEvent: "UPDATE", deleteEvent: "DELETE", createEvent: "CREATE", alterEvent: "ALTER",
	eraseEvent: "ERASE", queryEvent: "QUERY", truncateEvent: "TRUNCATE", renameEvent: "RENAME",
	createIndexEvent: "CINDEX", dropIndexEvent: "DINDEX",
}

// statementTypes lacks ALTER DATABASE, for which Canal has no message.
var statementTypes = map[change.StatementKind]eventType{
	change.CreateTable:    createEvent,
	change.AlterTable:     alterEvent,
	change.RenameTable:    renameEvent,
	change.TruncateTable:  truncateEvent,
	change.DropTable:      eraseEvent,
	change.CreateIndex:    createIndexEvent,
	change.DropIndex:      dropIndexEvent,
	change.CreateDatabase: queryEvent,
	change.DropDatabase:   queryEvent,
}

func rowType(op change.Op) eventType {
	switch op {
	case change.Update:
		return updateEvent
	case change.Delete:
		return deleteEvent
	}
	return insertEvent // snapshot rows too: Flink fails on a type that it does not know
}
