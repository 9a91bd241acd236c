package format

import (
	"encoding/binary"
	"math"
	"strconv"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/direct/jsontext"
)

// Field holds what is needed to write a column, more compactly than a change.Column.
type Field struct {
	Label    string // see Label
	Type     change.Type
	Unsigned bool // BIT and YEAR too
	// NullIfZero is set for a date column under Options.NullZeroDates.
	NullIfZero bool
}

// Fields returns a Field for each of a table's columns.
func Fields(table *change.Table, options Options) []Field {
	fields := make([]Field, len(table.Columns))
	for i := range table.Columns {
		fields[i] = newField(&table.Columns[i], options.NullZeroDates)
	}
	return fields
}

func newField(column *change.Column, nullZeroDates bool) Field {
	t := column.Type
	return Field{
		Label:      Label(column.Name),
		Type:       t,
		Unsigned:   column.Unsigned || t == change.Bit || t == change.Year,
		NullIfZero: nullZeroDates && (t == change.Date || t == change.DateTime || t == change.Timestamp),
	}
}

// IsNull reports whether v is to be written as null.
func (f *Field) IsNull(v *change.Value) bool {
	return v.State == change.Null || f.NullIfZero && IsZeroDate(v.Data)
}

// IsZeroDate reports whether text starts with a date whose month or day is zero, which
// MySQL can store although it is invalid.
func IsZeroDate(text []byte) bool {
	return len(text) >= len("0000-00-00") && (string(text[5:7]) == "00" || string(text[8:10]) == "00")
}

// AppendValue appends v, which is not Absent, as the json format and keys have it.
func (f *Field) AppendValue(dst []byte, v *change.Value) []byte {
	if f.IsNull(v) {
		return append(dst, "null"...)
	}
	switch f.Type {
	case change.TinyInt, change.SmallInt, change.MediumInt, change.Int, change.BigInt, change.Year, change.Bit:
		return AppendInteger(dst, v.Num, f.Unsigned)
	case change.Float:
		return AppendFloat(dst, v.Float(), 32)
	case change.Double:
		return AppendFloat(dst, v.Float(), 64)
	case change.Binary, change.VarBinary, change.Blob:
		return jsontext.AppendBase64(dst, v.Data)
	case change.Geometry:
		return appendGeometry(dst, v.Data)
	case change.Vector:
		return AppendVector(dst, v.Data, AppendFloat)
	}
	return AppendText(dst, v.Data)
}

func appendGeometry(dst, stored []byte) []byte {
	// Adding a NOT NULL column leaves its existing rows with no bytes at all.
	var srid [4]byte
	wkb := stored[copy(srid[:], stored):]
	dst = strconv.AppendUint(append(dst, `{"srid":`...), uint64(binary.LittleEndian.Uint32(srid[:])), 10)
	return append(jsontext.AppendBase64(append(dst, `,"wkb":`...), wkb), '}')
}

// AppendVector appends a stored VECTOR as a list in square brackets.
func AppendVector(dst, stored []byte, appendFloat func(dst []byte, f float64, size int) []byte) []byte {
	dst = append(dst, '[')
	for i := 0; i+4 <= len(stored); i += 4 {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = appendFloat(dst, float64(math.Float32frombits(binary.LittleEndian.Uint32(stored[i:]))), 32)
	}
	return append(dst, ']')
}
