package format

import (
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/direct"
	"github.com/millrace-cdc/millrace/pipeline/direct/jsontext"
)

// Key makes the records of one table's rows, keyed by a JSON object.
type Key struct {
	// Columns indexes the table's columns in key order. With none, keys are null.
	Columns []int

	fields     []Field
	names      []byte // the members that name the shard and the table, if any
	tombstones bool
}

// NewKey returns the key made of the given columns of table.
func NewKey(table *change.Table, columns []int, options Options) Key {
	key := Key{Columns: columns, tombstones: options.Tombstones}
	for _, i := range columns {
		// Zero dates stay, or different rows would share a key.
		key.fields = append(key.fields, newField(&table.Columns[i], false))
	}
	for _, name := range options.KeyNames(table.TableName) {
		key.names = AppendString(append(key.names, Label(name.Name)...), name.Value)
	}
	return key
}

// Add adds the record of row, whose value is out.Bytes[start:], and its
// tombstone if one is due.
func (k *Key) Add(out *change.Buffer, e *change.Event, row *Row, start int) {
	value := Tail(out, start)
	if len(k.Columns) == 0 {
		out.Add(e, nil, value)
		return
	}
	start = len(out.Bytes)
	dst := append(out.Bytes, k.names...)
	for i, column := range k.Columns {
		if v := row.Value(column); v.State != change.Absent {
			dst = k.fields[i].AppendValue(append(dst, k.fields[i].Label...), v)
		}
	}
	out.Bytes = jsontext.CloseObject(dst, start)
	k.add(out, e, row.Op, Tail(out, start), value)
}

// AddMarked is Add for a row whose key a direct.Row has marked in t.
func (k *Key) AddMarked(out *change.Buffer, e *change.Event, t *direct.Template, start int) {
	value := Tail(out, start)
	if len(k.Columns) == 0 {
		out.Add(e, nil, value)
		return
	}
	start = len(out.Bytes)
	out.Bytes = jsontext.CloseObject(t.AppendKey(append(out.Bytes, k.names...)), start)
	k.add(out, e, e.Op, Tail(out, start), value)
}

func (k *Key) add(out *change.Buffer, e *change.Event, op change.Op, key, value []byte) {
	out.Add(e, key, value)
	if k.tombstones && op == change.Delete {
		out.Add(e, key, nil)
	}
}

// Tail returns out.Bytes[start:] with no spare capacity, so that appending to
// one record cannot overwrite the next.
func Tail(out *change.Buffer, start int) []byte {
	return out.Bytes[start:len(out.Bytes):len(out.Bytes)]
}
