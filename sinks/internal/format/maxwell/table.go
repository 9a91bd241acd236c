package maxwell

import (
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/direct/jsontext"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
)

// table is what all of one table's messages share.
type table struct {
	columns []column
	// names opens a message: {"database":"shop","table":"orders"
	names []byte

	key               []keyColumn
	keyStart, keyEnd  []byte
	randomKey         bool
	primaryKey        []keyColumn // key, if that is a primary key
	primaryKeyColumns []byte      // the whole member
}

type column struct {
	format.Field
	members [][]byte // of a SET, as JSON strings
}

func newColumn(definition *change.Column, field format.Field) column {
	c := column{Field: field}
	if definition.Type == change.Set {
		for _, label := range definition.Labels {
			c.members = append(c.members, format.AppendString(nil, label))
		}
	}
	return c
}

func newTable(definition *change.Table, options *Options) *table {
	t := &table{names: format.AppendString([]byte(`{"database":`), definition.Database)}
	t.names = format.AppendString(append(t.names, `,"table":`...), definition.Name)
	for i, field := range format.Fields(definition, options.Options) {
		field.Label = options.label(definition.Columns[i].Name)
		t.columns = append(t.columns, newColumn(&definition.Columns[i], field))
	}
	t.planKey(definition, options.ArrayKeys, options.KeyShard(definition.TableName))

	var names []string
	if definition.KeyIsPrimary {
		t.primaryKey = t.key
		for _, i := range definition.Key {
			names = append(names, definition.Columns[i].Name)
		}
	}
	t.primaryKeyColumns = format.AppendStrings([]byte(options.label("primary_key_columns")), names)
	return t
}

// label is format.Label under the naming strategy.
func (o *Options) label(name string) string {
	if !o.CamelCase {
		return format.Label(name)
	}
	var camel strings.Builder
	for i := 0; i < len(name); i++ {
		c := name[i]
		if c == '_' && i+1 < len(name) {
			i++
			c = name[i]
			if 'a' <= c && c <= 'z' {
				c -= 'a' - 'A'
			}
		}
		camel.WriteByte(c)
	}
	return format.Label(camel.String())
}

func (t *table) appendData(dst []byte, row *format.Row, nulls bool) []byte {
	start := len(dst)
	for i := range t.columns {
		dst = t.columns[i].appendMember(dst, row.Value(i), nulls)
	}
	return jsontext.CloseObject(dst, start)
}

// appendOld appends the member with the earlier values of the columns that are
// known to have changed, unless there are none.
func (t *table) appendOld(dst []byte, row *format.Row, nulls bool) []byte {
	without, changed := len(dst), false
	dst = append(dst, `,"old":`...)
	start := len(dst)
	for i := range t.columns {
		if old := &row.Before[i]; old.State != change.Absent && !old.Equal(*row.Value(i)) {
			dst, changed = t.columns[i].appendMember(dst, old, nulls), true
		}
	}
	if !changed {
		return dst[:without]
	}
	return jsontext.CloseObject(dst, start)
}

func (t *table) appendPrimaryKey(dst []byte, row *format.Row) []byte {
	dst = append(dst, '[')
	for i := range t.primaryKey {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = t.primaryKey[i].appendValue(dst, row.Value(t.primaryKey[i].index))
	}
	return append(dst, ']')
}
