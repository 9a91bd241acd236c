package change

import (
	"bytes"
	"fmt"
	"math"
	"slices"
)

// Type is a column's type. It decides how a Value is read.
type Type uint8

// Column types, by the fields of Value that they fill.
const (
	// Num holds the number; if the column is signed, as two's complement.
	TinyInt Type = iota + 1
	SmallInt
	MediumInt
	Int
	BigInt
	// Num holds the number, which is never negative.
	Year
	Bit
	// Num holds the bits of a float64, to which a FLOAT has been widened.
	Float
	Double
	// Data holds the UTF-8 text that SELECT prints with time_zone='+00:00'.
	Decimal
	Date
	Time
	DateTime
	Timestamp
	Char
	VarChar
	Text
	JSON
	UUID
	Inet4
	Inet6
	// Data holds that text too, and Num the index from 1 or the bit mask.
	Enum
	Set
	// Data holds the stored bytes. Those of a Geometry are a little-endian
	// 32-bit SRID and WKB, those of a Vector little-endian 32-bit floats.
	Binary
	VarBinary
	Blob
	Geometry
	Vector
)

// typeNames are stored in checkpoints.
var typeNames = [...]string{
	TinyInt: "tinyint", SmallInt: "smallint", MediumInt: "mediumint", Int: "int", BigInt: "bigint",
	Year: "year", Bit: "bit", Float: "float", Double: "double", Decimal: "decimal",
	Date: "date", Time: "time", DateTime: "datetime", Timestamp: "timestamp",
	Char: "char", VarChar: "varchar", Text: "text", JSON: "json", UUID: "uuid", Inet4: "inet4", Inet6: "inet6",
	Enum: "enum", Set: "set", Binary: "binary", VarBinary: "varbinary", Blob: "blob",
	Geometry: "geometry", Vector: "vector",
}

func (t Type) String() string {
	if t == 0 || int(t) >= len(typeNames) {
		return fmt.Sprintf("type %d", uint8(t))
	}
	return typeNames[t]
}

// MarshalText implements encoding.TextMarshaler.
func (t Type) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Type) UnmarshalText(text []byte) error {
	i := slices.Index(typeNames[:], string(text))
	if i <= 0 {
		return fmt.Errorf("unknown column type %q", text)
	}
	*t = Type(i)
	return nil
}

// State distinguishes a present value from NULL and from an absent value.
type State uint8

// States of a Value.
const (
	Absent State = iota // the binlog left the column out (MINIMAL, NOBLOB)
	Null
	Present
)

// Value is one column of one row image. The column's Type says what Num and
// Data hold; a field that the type does not use is zero. Data is borrowed: it
// is valid until Encode returns and must not be changed.
type Value struct {
	Data  []byte
	Num   uint64
	State State
}

// Float returns the number of a Float or Double column.
func (v Value) Float() float64 { return math.Float64frombits(v.Num) }

// Equal reports whether two values of one column are the same, byte for byte.
func (v Value) Equal(w Value) bool {
	return v.State == w.State && v.Num == w.Num && bytes.Equal(v.Data, w.Data)
}
