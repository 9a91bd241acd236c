// Package connect is Kafka Connect's data model, as far as Debezium uses it.
//
// Debezium describes each message with a Schema and leaves its bytes to a Converter.
// The same seam here lets JSON and Avro share everything except the last step.
package connect

import "github.com/millrace-cdc/millrace/pipeline/change"

// Type says how a Value is read.
type Type uint8

// Types, by the field of Value that they use.
const (
	// Num holds the number as two's complement, or 0 and 1.
	Int8 Type = iota
	Int16
	Int32
	Int64
	Boolean
	// Num holds an unsigned number. Its schema says int64, because Connect has no unsigned type.
	Uint64
	// Num holds the bits of a float64.
	Float32
	Float64
	// Data holds UTF-8, any bytes, a number such as -12.30 with all of its
	// scale, or the little-endian items of an array of Float32.
	String
	Bytes
	Decimal
	Floats
	// Members is parallel to the schema's Fields, or holds the items.
	Struct
	Array
	// Labels is a map of strings to strings. Debezium has one, which is always null.
	Labels
)

// Names of Connect's own logical types.
const (
	DecimalName   = "org.apache.kafka.connect.data.Decimal"
	DateName      = "org.apache.kafka.connect.data.Date"
	TimeName      = "org.apache.kafka.connect.data.Time"
	TimestampName = "org.apache.kafka.connect.data.Timestamp"
)

// Parameters of a Decimal.
const (
	ScaleParameter     = "scale"
	PrecisionParameter = "connect.decimal.precision"
)

// Schema describes a Value. Only Type is always set.
type Schema struct {
	Field      string // its name as a member of a struct
	Type       Type
	Optional   bool
	Name       string
	Version    int
	Doc        string
	Parameters []Parameter
	Default    *Value
	Fields     []Schema // of a Struct
	Items      *Schema  // of an Array or of Floats
}

// InRange reports whether Connect's logical type accepts v. Connect's Time is a time of
// day, while MySQL's TIME is a span that may be negative or longer.
func (s *Schema) InRange(v *Value) bool { return s.Name != TimeName || v.Num <= millisPerDay }

// Parameter is a detail of a logical type.
type Parameter struct{ Name, Value string }

// Value is a datum of some Schema. The zero value is absent.
type Value struct {
	Data    []byte
	Members []Value
	Num     uint64
	State   change.State
}

// Null is the null of any type.
var Null = Value{State: change.Null}

// Number returns a value of an integer type.
func Number(n int64) Value { return Value{State: change.Present, Num: uint64(n)} }

// Data returns a value of a type that uses Value.Data.
func Data(data []byte) Value { return Value{State: change.Present, Data: data} }

// Text returns a String.
func Text(s string) Value { return Data([]byte(s)) }

// Of returns a Struct or an Array.
func Of(members ...Value) Value { return Value{State: change.Present, Members: members} }

// Part is a record's key or value. Its text is the suffix of the subject's name.
type Part string

// The two parts.
const (
	KeyPart   Part = "key"
	ValuePart Part = "value"
)

// A Converter returns a Writer for one part of a table's records, or of DDL records for the zero name.
type Converter func(table change.TableName, part Part, schema *Schema) (Writer, error)

// A Writer appends a value of the schema that it was made for. It appends
// nothing where the record is to hold a null.
type Writer func(dst []byte, v *Value) ([]byte, error)
