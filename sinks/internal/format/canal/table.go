package canal

import (
	"slices"
	"strconv"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/direct/jsontext"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
)

// table is what all of one table's messages share.
type table struct {
	columns []change.Column
	fields  []format.Field
	key     format.Key
	style   style
	wire    []wireColumn

	// JSON values. The two type maps are for an ordinary row, which has every column and no
	// value that changes its column's JDBC code.
	database, name, pkNames []byte
	mysqlTypes, sqlTypes    []byte
}

func newTable(definition *change.Table, options Options) *table {
	t := &table{
		columns:  definition.Columns,
		fields:   format.Fields(definition, options.Options),
		style:    style{options.Zone, options.ShortDecimals},
		wire:     wireColumns(definition),
		database: format.AppendString(nil, definition.Database),
		name:     format.AppendString(nil, definition.Name),
		pkNames:  []byte("null"),
	}
	if !options.NullKeys {
		t.key = format.NewKey(definition, definition.Key, options.Options)
	}
	if definition.KeyIsPrimary && len(definition.Key) > 0 {
		var names []string
		for _, i := range slices.Sorted(slices.Values(definition.Key)) { // Canal ignores key order
			names = append(names, definition.Columns[i].Name)
		}
		t.pkNames = format.AppendStrings(nil, names)
	}
	ordinary := slices.Repeat([]change.Value{{State: change.Present}}, len(t.fields))
	t.mysqlTypes, t.sqlTypes = t.renderMySQLTypes(nil, ordinary), t.renderSQLTypes(nil, ordinary)
	return t
}

func (t *table) appendData(dst []byte, data []change.Value) []byte {
	start := len(dst)
	for i := range t.fields {
		if field, v := &t.fields[i], &data[i]; v.State != change.Absent {
			dst = appendValue(append(dst, field.Label...), field, v, t.style)
		}
	}
	return jsontext.CloseObject(dst, start)
}

// appendOld appends the earlier values of the columns that are known to have changed.
func (t *table) appendOld(dst []byte, row *format.Row) []byte {
	start := len(dst)
	for i := range t.fields {
		field, old := &t.fields[i], &row.Before[i]
		if old.State != change.Absent && !old.Equal(*row.Value(i)) {
			dst = appendValue(append(dst, field.Label...), field, old, t.style)
		}
	}
	return jsontext.CloseObject(dst, start)
}

func (t *table) appendMySQLTypes(dst []byte, data []change.Value) []byte {
	for i := range data {
		if data[i].State == change.Absent {
			return t.renderMySQLTypes(dst, data)
		}
	}
	return append(dst, t.mysqlTypes...)
}

func (t *table) renderMySQLTypes(dst []byte, data []change.Value) []byte {
	start := len(dst)
	for i := range t.fields {
		if data[i].State != change.Absent {
			dst = format.AppendString(append(dst, t.fields[i].Label...), t.columns[i].Declared)
		}
	}
	return jsontext.CloseObject(dst, start)
}

func (t *table) appendSQLTypes(dst []byte, data []change.Value) []byte {
	for i := range t.fields {
		if field, v := &t.fields[i], &data[i]; v.State == change.Absent || sqlType(field, v) != jdbcTypes[field.Type] {
			return t.renderSQLTypes(dst, data)
		}
	}
	return append(dst, t.sqlTypes...)
}

func (t *table) renderSQLTypes(dst []byte, data []change.Value) []byte {
	start := len(dst)
	for i := range t.fields {
		if field, v := &t.fields[i], &data[i]; v.State != change.Absent {
			dst = strconv.AppendInt(append(dst, field.Label...), int64(sqlType(field, v)), 10)
		}
	}
	return jsontext.CloseObject(dst, start)
}
