// Package maxwell is the format of Zendesk's Maxwell. docs/maxwell.md lists where
// it departs from Maxwell.
package maxwell

import (
	"strconv"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
)

// Options tune the format. Keys always name the database and the table.
type Options struct {
	format.Options
	// ArrayKeys is kafka_key_format=array.
	ArrayKeys bool
	// SplitKeyChanges sends a key update as a delete and an insert.
	SplitKeyChanges bool
	// PlainSnapshots gives a snapshot's rows the type insert.
	PlainSnapshots bool
	// CamelCase is output_naming_strategy=underscore_to_camelcase.
	CamelCase bool

	// These are Maxwell's other output options.
	CommitInfo, XOffset, Position, GTID, ServerID, ThreadID bool
	PushTimestamp, PrimaryKeys, PrimaryKeyColumns, Nulls    bool
}

type encoder struct {
	Options
	tables format.Cache[table]
	// The labels that a naming strategy changes.
	serverID, threadID, pushTS, primaryKey string
}

// NewEncoder returns an encoder for one goroutine.
func NewEncoder(options Options) change.Encoder {
	return &encoder{
		Options:  options,
		tables:   format.NewCache(func(t *change.Table) *table { return newTable(t, &options) }),
		serverID: options.label("server_id"), threadID: options.label("thread_id"),
		pushTS: options.label("push_ts"), primaryKey: options.label("primary_key"),
	}
}

func (enc *encoder) Encode(e *change.Event, out *change.Buffer) error {
	switch e.Op {
	case change.Insert, change.Update, change.Delete, change.Read:
		enc.encodeRow(e, out)
	case change.DDL:
		return enc.encodeDDL(e, out)
	case change.SnapshotStart, change.SnapshotEnd:
		enc.encodeMarker(e, out)
	}
	return nil
}

func (enc *encoder) encodeRow(e *change.Event, out *change.Buffer) {
	var splitOn []int
	if enc.SplitKeyChanges {
		splitOn = e.Table.Key
	}
	var space [2]format.Row
	t, rows := enc.tables.Get(e.Table), format.Split(e, splitOn, &space)
	for i := range rows {
		row, start := &rows[i], len(out.Bytes)
		out.Bytes = t.appendKey(out.Bytes, row)
		key := format.Tail(out, start)

		start = len(out.Bytes)
		out.Bytes = enc.appendRow(out.Bytes, e, t, row, e.Last && i == len(rows)-1)
		out.Add(e, key, format.Tail(out, start))
		if enc.Tombstones && row.Op == change.Delete && len(t.key) > 0 {
			out.Add(e, key, nil)
		}
	}
}

func (enc *encoder) appendRow(dst []byte, e *change.Event, t *table, row *format.Row, commit bool) []byte {
	dst = append(dst, t.names...)
	if query := enc.QueryOf(e); len(query) > 0 {
		dst = format.AppendText(append(dst, `,"query":`...), query)
	}
	dst = append(append(dst, `,"type":"`...), enc.rowType(row.Op)...)
	dst = append(dst, `","ts":`...)
	if e.Op == change.Read {
		dst = strconv.AppendInt(dst, time.Now().Unix(), 10)
	} else {
		dst = enc.appendTransaction(strconv.AppendInt(dst, format.Seconds(e), 10), e, commit)
	}
	dst = t.appendData(append(enc.appendOutputs(dst, t, row), `,"data":`...), row, enc.Nulls)
	if row.Op == change.Update {
		dst = t.appendOld(dst, row, enc.Nulls)
	}
	if len(e.Omitted) > 0 {
		dst = format.AppendStrings(append(dst, `,"omitted":`...), e.Omitted)
	}
	return append(dst, '}')
}

// appendOutputs appends the optional members that need no transaction.
func (enc *encoder) appendOutputs(dst []byte, t *table, row *format.Row) []byte {
	if enc.PushTimestamp {
		dst = strconv.AppendFloat(append(dst, enc.pushTS...), float64(time.Now().UnixMicro())/1e6, 'f', 6, 64)
	}
	if enc.PrimaryKeys {
		dst = t.appendPrimaryKey(append(dst, enc.primaryKey...), row)
	}
	if enc.PrimaryKeyColumns {
		dst = append(dst, t.primaryKeyColumns...)
	}
	return dst
}

func (enc *encoder) rowType(op change.Op) string {
	switch {
	case op == change.Update:
		return "update"
	case op == change.Delete:
		return "delete"
	case op == change.Read && !enc.PlainSnapshots:
		return "bootstrap-insert"
	}
	return "insert"
}

func (enc *encoder) appendTransaction(dst []byte, e *change.Event, commit bool) []byte {
	if enc.CommitInfo {
		if e.Tx.XID != 0 {
			dst = strconv.AppendUint(append(dst, `,"xid":`...), e.Tx.XID, 10)
		}
		if commit {
			dst = append(dst, `,"commit":true`...)
		} else if enc.XOffset {
			dst = strconv.AppendUint(append(dst, `,"xoffset":`...), e.Origin.InTx, 10)
		}
	}
	dst = enc.appendPosition(dst, e)
	if enc.ServerID {
		dst = strconv.AppendUint(append(dst, enc.serverID...), uint64(e.Tx.ServerID), 10)
	}
	if enc.ThreadID && e.Tx.Thread != 0 {
		dst = strconv.AppendUint(append(dst, enc.threadID...), uint64(e.Tx.Thread), 10)
	}
	return dst
}

func (enc *encoder) appendPosition(dst []byte, e *change.Event) []byte {
	if enc.Position {
		dst = format.AppendString(append(dst, `,"position":`...), e.Tx.Position.File)
		dst[len(dst)-1] = ':' // the string continues
		dst = append(strconv.AppendUint(dst, e.Origin.Offset, 10), '"')
	}
	switch {
	case !enc.GTID:
		return dst
	case e.Tx.GTID.IsZero():
		return append(dst, `,"gtid":null`...)
	}
	return append(e.Tx.GTID.Append(append(dst, `,"gtid":"`...)), '"')
}
