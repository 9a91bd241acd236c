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
	"github.com/millrace-cdc/millrace/sinks/internal/shape"
)

// ErrForeign means that a record is not in the format of the Decoder that got it.
//
// Deprecated: Exported only for Millrace's own packages.
var ErrForeign = format.ErrForeign

// A Decoder parses an Encoding's records, far enough to tell whether two of them
// describe the same row state. It caches what it derives from each table, and is not
// safe for concurrent use.
//
// Deprecated: Exported only for Millrace's own packages.
type Decoder struct {
	// KeyOf, if set, returns the columns that a sink's routes put into a table's keys.
	// A bare key does not name them.
	KeyOf func(*change.Table) []int

	reader  format.Reader
	columns *shape.Columns
	bare    *shape.BareKey // nil if keys are the format's
	tables  map[*change.Table]*sentTable
	row     Row
	old     [][]byte
	// ignored lists the key fields that the sink has added.
	ignored []string
}

// sentTable is a table as it appears in messages.
type sentTable struct {
	*change.Table
	// These map a column's name in the format to its index.
	inRow, inKey map[string]int
	key          []int
}

// Row is the row that a record describes.
//
// Deprecated: Exported only for Millrace's own packages.
type Row struct {
	// Table has the renamed columns in their original positions, followed by the added columns.
	Table *change.Table
	// Op is Insert, Update or Delete. A snapshot row is an Insert, and a tombstone is a
	// Delete. Any other row whose operation the format does not show is an Update.
	Op change.Op
	// Columns is parallel to the table's. It has each value in the format's JSON
	// representation, or nil where the record has none.
	Columns [][]byte
	// OldKey is the key that the row had before, if an update has changed it.
	OldKey []byte
}

// NewDecoder fails for an Encoding that is invalid, or whose records cannot be reduced
// to the latest row for each key.
//
// Deprecated: Exported only for Millrace's own packages.
func (e *Encoding) NewDecoder() (*Decoder, error) {
	if err := e.Validate(); err != nil {
		return nil, err
	}
	reader, err := e.newReader()
	if err != nil {
		return nil, err
	}
	return &Decoder{reader: reader, columns: e.columns(), bare: e.bareKey(Env{}), tables: map[*change.Table]*sentTable{}}, nil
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
		jsonKeys := setting.Fold(e.KeyFormat) != ""
		reader, err := e.newDebeziumReader(jsonKeys && e.Debezium.KeySchema, false)
		return avro.NewReader(e.Avro.registry(), reader, e.Avro.fieldName(), jsonKeys), err
	}
	return envelope.NewReader(), nil
}

func (e *Encoding) newDebeziumReader(keySchema, valueSchema bool) (format.Reader, error) {
	if e.Debezium.Flatten && setting.Fold(e.Debezium.FlattenDeletes) == "drop" {
		return nil, errors.New("debezium.flatten_deletes drops all deletions")
	}
	return debezium.NewReader(e.debeziumOptions(), keySchema, valueSchema), nil
}

// Decode reads a record. It calls tableOf with as much of the table's name as the
// record has, which may be nothing. It returns nil if tableOf returns nil, or if the
// record is not about a row. The result is valid until the next call.
//
// With ErrForeign it also returns a row with no columns, if tableOf returns a table.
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
		named, err := d.tableInKey(key)
		if err != nil && !errors.Is(err, ErrForeign) {
			return nil, err
		}
		m.Table = change.TableName{Database: cmp.Or(m.Table.Database, named.Database), Name: cmp.Or(m.Table.Name, named.Name)}
	}
	own := tableOf(m.Table)
	if own == nil {
		return nil, err
	}
	table, unshaped := d.sent(own)
	if unshaped != nil {
		return nil, unshaped
	}
	d.row = Row{Table: table.Table, Op: m.Op, Columns: d.spread(d.row.Columns, table, m.Row)}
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

func (d *Decoder) tableInKey(key []byte) (name change.TableName, err error) {
	if d.bare != nil {
		return d.bare.TableName(key), nil
	}
	_, name, err = d.reader.ReadKey(key)
	return name, err
}

// spread stores each value of an image at its column's index.
func (d *Decoder) spread(dst [][]byte, table *sentTable, image format.Member) [][]byte {
	dst = append(dst[:0], make([][]byte, len(table.Columns))...)
	for member := range image.Members {
		if i, found := table.inRow[string(member.Name)]; found {
			dst[i] = member.Value
		}
	}
	return dst
}

// oldKey returns key with the earlier values of its columns, or nil if none has changed.
func (d *Decoder) oldKey(table *sentTable, key []byte) (old []byte) {
	if d.bare != nil {
		return d.oldBareKey(table, key)
	}
	members, _, _ := d.reader.ReadKey(key) // a foreign key has no members
	for _, member := range slices.Backward(members) {
		i, found := table.inKey[string(member.Name)]
		if !found || !d.hasChanged(i) {
			continue
		}
		if old == nil {
			old = slices.Clone(key)
		}
		old = slices.Replace(old, member.Offset, member.Offset+len(member.Value), d.reader.AsKey(&table.Columns[i], d.old[i])...)
	}
	return old
}

func (d *Decoder) oldBareKey(table *sentTable, key []byte) (old []byte) {
	for n, i := range table.key {
		if !d.hasChanged(i) {
			continue
		}
		column := &table.Columns[i]
		if text, err := d.reader.KeyText(column, d.reader.AsKey(column, d.old[i])); err == nil {
			key = d.bare.With(table.Table, table.key, key, n, text)
			old = key
		}
	}
	return old
}

// hasChanged reports whether the current update has changed a key column.
func (d *Decoder) hasChanged(column int) bool {
	old, now := d.old[column], d.row.Columns[column]
	return !(format.Member{Value: old}).IsNull() && now != nil && !bytes.Equal(old, now)
}

// ShardOf returns the shard that a key names, or "" if it names none or is foreign.
func (d *Decoder) ShardOf(key []byte) (string, error) {
	if d.bare != nil {
		return d.bare.ShardOf(key), nil
	}
	switch _, _, err := d.reader.ReadKey(key); {
	case errors.Is(err, ErrForeign):
		return "", nil
	case err != nil:
		return "", err
	}
	return d.reader.KeyShard(), nil
}

// IgnoreKeyField declares that a key field is not a column. See Merging.
func (d *Decoder) IgnoreKeyField(name string) {
	d.ignored = append(d.ignored, name)
	if d.bare != nil {
		d.bare.Fields = d.ignored
	}
}

// KeyColumn is one column of a key.
//
// Deprecated: Exported only for Millrace's own packages.
type KeyColumn struct {
	// Index is its index among the table's columns.
	Index int
	// Text is what SELECT prints, except that a BIT is a number and a FLOAT has all its digits.
	Text []byte
}

// DecodeKey turns a key back into values. Some formats lose detail, so the only way to
// be sure that the values produce the same key is to encode them again.
func (d *Decoder) DecodeKey(table *change.Table, key []byte) ([]KeyColumn, error) {
	sent, err := d.sent(table)
	if err != nil {
		return nil, err
	}
	if d.bare != nil {
		return d.decodeBareKey(sent, key)
	}
	members, _, err := d.reader.ReadKey(key)
	members = slices.DeleteFunc(members, func(m format.Member) bool { return slices.Contains(d.ignored, string(m.Name)) })
	if err != nil || len(members) == 0 {
		return nil, cmp.Or(err, ErrForeign)
	}
	columns := make([]KeyColumn, len(members))
	for n, member := range members {
		i, found := sent.inKey[string(member.Name)]
		if !found || i >= len(table.Columns) {
			return nil, ErrForeign
		}
		text, err := d.reader.KeyText(&table.Columns[i], member.Value)
		if err != nil {
			return nil, ErrForeign // the original error would quote the value
		}
		columns[n] = KeyColumn{i, slices.Clone(text)}
	}
	return columns, nil
}

func (d *Decoder) decodeBareKey(table *sentTable, key []byte) (columns []KeyColumn, err error) {
	texts, err := d.bare.Texts(table.Table, table.key, key)
	for n, text := range texts {
		columns = append(columns, KeyColumn{table.key[n], text})
	}
	return columns, err
}

func (d *Decoder) sent(own *change.Table) (*sentTable, error) {
	if known := d.tables[own]; known != nil {
		return known, nil
	}
	shaped, err := d.columns.Table(own)
	if err != nil {
		return nil, err
	}
	table := &sentTable{Table: shaped, inRow: map[string]int{}, inKey: map[string]int{}, key: own.Key}
	for i := range shaped.Columns {
		inRow, inKey := d.reader.Names(shaped.Columns[i].Name)
		table.inRow[inRow], table.inKey[inKey] = i, i
	}
	if d.KeyOf != nil {
		table.key = d.KeyOf(own)
	}
	d.tables[own] = table
	return table, nil
}
