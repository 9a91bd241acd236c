package debezium

import (
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
	"github.com/millrace-cdc/millrace/sinks/internal/format/connect"
)

var _ format.Speller = (*encoder)(nil)

func (enc *encoder) Headers() []change.Header { return enc.headers.context }

// Spell writes columns as they leave EventRouter: through StringConverter or
// BinaryDataConverter, SimpleHeaderConverter, or JsonConverter without schemas.
func (enc *encoder) Spell(definition *change.Table) format.Spelling {
	count := len(definition.Columns)
	schemas, columns, writers := make([]connect.Schema, count), make([]column, count), make([]connect.Writer, count)
	for i, c := range definition.Columns {
		c.Nullable = c.Nullable || enc.NullZeroDates && isDated(c.Type)
		schemas[i], columns[i] = enc.describe(&c)
		writers[i], _ = connect.JSON(false, false)(definition.TableName, connect.ValuePart, &schemas[i]) // JSON never fails.
	}
	return func(dst []byte, column int, v *change.Value, as format.Form) ([]byte, bool) {
		defer enc.space.reset()
		value := &enc.space.take(1)[0]
		enc.space.convert(value, &columns[column], v)
		switch {
		case value.State != change.Present:
			return dst, false
		case as == format.AsJSON:
			dst, _ = writers[column](dst, value)
			return dst, true
		case as == format.AsPlain && schemas[column].Type == connect.Bytes:
			return append(dst, value.Data...), true
		}
		return connect.AppendHeader(dst, &schemas[column], value), true
	}
}
