package sinks

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
	"github.com/millrace-cdc/millrace/sinks/internal/format/avro"
	"github.com/millrace-cdc/millrace/sinks/internal/format/canal"
	"github.com/millrace-cdc/millrace/sinks/internal/format/debezium"
	"github.com/millrace-cdc/millrace/sinks/internal/format/envelope"
	"github.com/millrace-cdc/millrace/sinks/internal/format/maxwell"
	"github.com/millrace-cdc/millrace/sinks/internal/setting"
)

// ErrForeign means that a record is not in the format of the Decoder that got it.
var ErrForeign = format.ErrForeign

// A Decoder takes an Encoding's records apart, far enough to tell whether two say
// the same of a row. It serves one goroutine, and keeps what it derives from each
// table that it is shown.
type Decoder struct {
	reader format.Reader
	names  map[*change.Table]columnNames
	row    Row
	old    [][]byte
	// ignored are the members of keys that the sink has added.
	ignored []string
}

// columnNames gives a column's index by what a format calls it.
type columnNames struct{ inRow, inKey map[string]int }

// Row is what a record says of a row.
type Row struct {
	Table *change.Table
	// Op is Insert, Update or Delete. A snapshot's row is an insertion, a tombstone
	// a deletion, and any other row whose operation the format hides an update.
	Op change.Op
	// Columns is parallel to the table's. It has each value as the format spells it
	// in JSON, or nil where the record has none.
	Columns [][]byte
	// OldKey is the key that the row had before, if an update has changed it.
	OldKey []byte
}

// NewDecoder fails for an Encoding that is invalid, or whose records cannot be
// folded to the latest row for each key.
func (e *Encoding) NewDecoder() (*Decoder, error) {
	if err := e.Validate(); err != nil {
		return nil, err
	}
	reader, err := e.newReader()
	if err != nil {
		return nil, err
	}
	return &Decoder{reader: reader, names: map[*change.Table]columnNames{}}, nil
}

func (e *Encoding) newReader() (format.Reader, error) {
	switch name := setting.Fold(e.Format); name {
	case "maxwell":
		return maxwell.NewReader(e.maxwellOptions(Env{})), nil
	case "canal-json", "canal-protobuf":
		if e.Canal.NullKeys {
			return nil, errors.New("canal.null_keys leaves the records without keys")
		}
		if name == "canal-json" {
			return canal.NewJSONReader(e.canalOptions(Env{})), nil
		}
		return canal.NewProtobufReader(e.canalOptions(Env{})), nil
	case "debezium-json":
		return e.newDebeziumReader(e.Debezium.KeySchema, e.Debezium.ValueSchema)
	case "avro":
		reader, err := e.newDebeziumReader(false, false)
		return avro.NewReader(e.Avro.registry(), reader, e.Avro.fieldName()), err
	}
	return envelope.NewReader(), nil
}

func (e *Encoding) newDebeziumReader(keySchema, valueSchema bool) (format.Reader, error) {
	if e.Debezium.Flatten && setting.Fold(e.Debezium.FlattenDeletes) == "drop" {
		return nil, errors.New("debezium.flatten_deletes drops all deletions")
	}
	return debezium.NewReader(e.debeziumOptions(), keySchema, valueSchema), nil
}

// Decode reads a record. It hands tableOf as much of the table's name as the record
// has, which may be nothing. It returns nil if that gives nil, or if the record is
// about no row. The result is valid until the next call.
//
// Beside ErrForeign it returns a row with no columns, if tableOf gives a table.
func (d *Decoder) Decode(key, value []byte, tableOf func(change.TableName) *change.Table) (*Row, error) {
	m := format.Message{Op: change.Delete}
	var err error
	if value != nil {
		m, err = d.reader.Read(value)
	}
	switch {
	case errors.Is(err, ErrForeign):
		m = format.Message{Op: change.Insert}
	case err != nil || m.Op == 0:
		return nil, err
	}
	if m.Table.Database == "" || m.Table.Name == "" {
		_, named, err := d.reader.ReadKey(key)
		if err != nil && !errors.Is(err, ErrForeign) {
			return nil, err
		}
		m.Table = change.TableName{Database: cmp.Or(m.Table.Database, named.Database), Name: cmp.Or(m.Table.Name, named.Name)}
	}
	table := tableOf(m.Table)
	if table == nil {
		return nil, err
	}
	d.row = Row{Table: table, Op: m.Op, Columns: d.spread(d.row.Columns, table, m.Row)}
	if m.Op != change.Update || m.Old.IsNull() {
		return &d.row, err
	}
	d.old = d.spread(d.old, table, m.Old)
	for i, old := range d.old {
		if m.NullsLeftOut && old != nil && d.row.Columns[i] == nil {
			d.row.Columns[i] = []byte("null")
		}
	}
	d.row.OldKey = d.oldKey(table, key)
	return &d.row, nil
}

// spread puts an image's values in their columns' places.
func (d *Decoder) spread(dst [][]byte, table *change.Table, image format.Member) [][]byte {
	dst = append(dst[:0], make([][]byte, len(table.Columns))...)
	inRow := d.namesOf(table).inRow
	for member := range image.Members {
		if i, found := inRow[string(member.Name)]; found {
			dst[i] = member.Value
		}
	}
	return dst
}

// oldKey returns key with the earlier values of its columns, or nil if none has changed.
func (d *Decoder) oldKey(table *change.Table, key []byte) (old []byte) {
	members, _, _ := d.reader.ReadKey(key) // a foreign key has no members
	inKey := d.namesOf(table).inKey
	for _, member := range slices.Backward(members) {
		i, found := inKey[string(member.Name)]
		if !found || (format.Member{Value: d.old[i]}).IsNull() || d.row.Columns[i] == nil || bytes.Equal(d.old[i], d.row.Columns[i]) {
			continue
		}
		if old == nil {
			old = slices.Clone(key)
		}
		old = slices.Replace(old, member.Offset, member.Offset+len(member.Value), d.reader.AsKey(&table.Columns[i], d.old[i])...)
	}
	return old
}

// ShardOf returns the shard that a key names, or "" if it names none or is foreign.
func (d *Decoder) ShardOf(key []byte) (string, error) {
	switch _, _, err := d.reader.ReadKey(key); {
	case errors.Is(err, ErrForeign):
		return "", nil
	case err != nil:
		return "", err
	}
	return d.reader.KeyShard(), nil
}

// IgnoreKeyField says that a member of keys is no column. See Merging.
func (d *Decoder) IgnoreKeyField(name string) { d.ignored = append(d.ignored, name) }

// KeyColumn is one column of a key.
type KeyColumn struct {
	// Index is its place among the table's columns.
	Index int
	// Text is what SELECT prints, but digits for a BIT and every digit of a FLOAT.
	Text []byte
}

// DecodeKey turns a key back into values. Some formats lose detail, so only encoding
// the values again shows that they make the same key.
func (d *Decoder) DecodeKey(table *change.Table, key []byte) ([]KeyColumn, error) {
	members, _, err := d.reader.ReadKey(key)
	members = slices.DeleteFunc(members, func(m format.Member) bool { return slices.Contains(d.ignored, string(m.Name)) })
	if err != nil || len(members) == 0 {
		return nil, cmp.Or(err, ErrForeign)
	}
	columns := make([]KeyColumn, len(members))
	for n, member := range members {
		i, found := d.namesOf(table).inKey[string(member.Name)]
		if !found {
			return nil, ErrForeign
		}
		text, err := d.reader.KeyText(&table.Columns[i], member.Value)
		if err != nil {
			return nil, ErrForeign // the error would repeat the value
		}
		columns[n] = KeyColumn{i, slices.Clone(text)}
	}
	return columns, nil
}

func (d *Decoder) namesOf(table *change.Table) columnNames {
	names, known := d.names[table]
	if !known {
		names = columnNames{map[string]int{}, map[string]int{}}
		for i := range table.Columns {
			inRow, inKey := d.reader.Names(table.Columns[i].Name)
			names.inRow[inRow], names.inKey[inKey] = i, i
		}
		d.names[table] = names
	}
	return names
}
