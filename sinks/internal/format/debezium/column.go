package debezium

import (
	"math"
	"strconv"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format/connect"
)

// column is how one column's values become Connect's.
type column struct {
	conversion conversion
	// size is the number of bytes of a BIT.
	size int
	// undated is the value used for an invalid date, such as 0000-00-00.
	undated connect.Value
}

// describe returns a column's schema and its value conversion.
func (o *Options) describe(c *change.Column) (connect.Schema, column) {
	schema, col := o.describeType(c)
	schema.Field, schema.Optional = c.Name, schema.Optional || c.Nullable
	col.undated = connect.Null
	if !schema.Optional && isDated(c.Type) {
		col.undated = col.epoch()
	}
	if value := col.defaultOf(c); value != nil && schema.InRange(value) {
		schema.Default = value
	}
	if schema.Default != nil && !schema.Optional {
		col.undated = *schema.Default
	}
	return schema, col
}

func isDated(t change.Type) bool {
	return t == change.Date || t == change.DateTime || t == change.Timestamp
}

func (o *Options) describeType(c *change.Column) (connect.Schema, column) {
	switch c.Type {
	case change.TinyInt, change.SmallInt, change.MediumInt, change.Int, change.BigInt:
		return o.describeInteger(c)
	case change.Year:
		return logical(connect.Int32, "io.debezium.time.Year"), column{}
	case change.Bit:
		if c.Length <= 1 {
			return connect.Schema{Type: connect.Boolean}, column{}
		}
		return logical(connect.Bytes, "io.debezium.data.Bits", connect.Parameter{Name: "length", Value: strconv.Itoa(c.Length)}),
			column{conversion: toBits, size: (c.Length + 7) / 8}
	case change.Float:
		if c.Length == 0 {
			return connect.Schema{Type: connect.Float32}, column{}
		}
		return connect.Schema{Type: connect.Float64}, column{}
	case change.Double:
		return connect.Schema{Type: connect.Float64}, column{}
	case change.Decimal:
		switch o.DecimalMode {
		case decimalString:
			return connect.Schema{Type: connect.String}, column{conversion: toPlainDecimal}
		case decimalDouble:
			return connect.Schema{Type: connect.Float64}, column{conversion: toDouble}
		}
		return decimal(c.Length, c.Scale), column{conversion: toPlainDecimal}
	case change.Date, change.Time, change.DateTime, change.Timestamp:
		return o.describeTime(c)
	case change.JSON:
		return logical(connect.String, "io.debezium.data.Json"), column{conversion: toCompactJSON}
	case change.Enum:
		return logical(connect.String, enumName, allowed(c.Labels...)), column{}
	case change.Set:
		return logical(connect.String, "io.debezium.data.EnumSet", allowed(c.Labels...)), column{}
	case change.Binary, change.VarBinary, change.Blob:
		if conversion := binaryConversions[o.BinaryMode]; conversion != asItIs {
			return connect.Schema{Type: connect.String}, column{conversion: conversion}
		}
		return connect.Schema{Type: connect.Bytes}, column{}
	case change.Geometry:
		return describeGeometry(c)
	case change.Vector:
		schema := logical(connect.Floats, "io.debezium.data.FloatVector")
		schema.Items = &connect.Schema{Type: connect.Float32}
		return schema, column{}
	}
	return connect.Schema{Type: connect.String}, column{}
}

var binaryConversions = map[string]conversion{binaryBase64: toBase64, binaryBase64URL: toBase64URL, binaryHex: toHex}

// integerTypes holds the narrowest type for a signed and for an unsigned column.
var integerTypes = map[change.Type][2]connect.Type{
	change.TinyInt:   {connect.Int8, connect.Int16},
	change.SmallInt:  {connect.Int16, connect.Int32},
	change.MediumInt: {connect.Int32, connect.Int32},
	change.Int:       {connect.Int32, connect.Int64},
	change.BigInt:    {connect.Int64, connect.Uint64},
}

func (o *Options) describeInteger(c *change.Column) (connect.Schema, column) {
	switch {
	case o.Tinyint1AsBoolean && strings.HasPrefix(c.Declared, "tinyint(1)"):
		return connect.Schema{Type: connect.Boolean}, column{}
	case !c.Unsigned:
		return connect.Schema{Type: integerTypes[c.Type][0]}, column{}
	case c.Type == change.BigInt && o.BigintUnsignedMode == bigintPrecise:
		return decimal(len(strconv.FormatUint(math.MaxUint64, 10)), 0), column{conversion: toDigits}
	}
	return connect.Schema{Type: integerTypes[c.Type][1]}, column{}
}

func (o *Options) describeTime(c *change.Column) (connect.Schema, column) {
	switch connects := o.TimeMode == timeConnect; {
	case c.Type == change.Timestamp:
		return logical(connect.String, "io.debezium.time.ZonedTimestamp"), column{conversion: toZoned}
	case c.Type == change.Date && connects:
		return logical(connect.Int32, connect.DateName), column{conversion: toDays}
	case c.Type == change.Date:
		return logical(connect.Int32, "io.debezium.time.Date"), column{conversion: toDays}
	case c.Type == change.Time && connects:
		return logical(connect.Int32, connect.TimeName), column{conversion: toSpanMillis}
	case c.Type == change.Time:
		return logical(connect.Int64, "io.debezium.time.MicroTime"), column{conversion: toSpanMicros}
	case connects:
		return logical(connect.Int64, connect.TimestampName), column{conversion: toMillis}
	case c.Scale <= 3:
		return logical(connect.Int64, "io.debezium.time.Timestamp"), column{conversion: toMillis}
	}
	return logical(connect.Int64, "io.debezium.time.MicroTimestamp"), column{conversion: toMicros}
}

func describeGeometry(c *change.Column) (connect.Schema, column) {
	srid := connect.Schema{Field: "srid", Type: connect.Int32, Optional: true}
	if strings.HasPrefix(c.Declared, "point") {
		schema := logical(connect.Struct, "io.debezium.data.geometry.Point")
		schema.Doc = "Geometry (POINT)"
		schema.Fields = []connect.Schema{
			{Field: "x", Type: connect.Float64}, {Field: "y", Type: connect.Float64}, {Field: "wkb", Type: connect.Bytes, Optional: true}, srid,
		}
		return schema, column{conversion: toPoint}
	}
	schema := logical(connect.Struct, "io.debezium.data.geometry.Geometry")
	schema.Version, schema.Doc, schema.Optional = 2, "Geometry", true
	schema.Fields = []connect.Schema{{Field: "wkb", Type: connect.Bytes}, srid, optional("extensions", connect.Labels)}
	return schema, column{conversion: toGeometry}
}

const (
	enumName         = "io.debezium.data.Enum"
	currentTimestamp = "CURRENT_TIMESTAMP"
)

func logical(t connect.Type, name string, parameters ...connect.Parameter) connect.Schema {
	return connect.Schema{Type: t, Name: name, Version: 1, Parameters: parameters}
}

func decimal(precision, scale int) connect.Schema {
	return logical(connect.Decimal, connect.DecimalName,
		connect.Parameter{Name: connect.ScaleParameter, Value: strconv.Itoa(scale)},
		connect.Parameter{Name: connect.PrecisionParameter, Value: strconv.Itoa(precision)})
}

func allowed(labels ...string) connect.Parameter {
	escaped := make([]string, len(labels))
	for i, label := range labels {
		escaped[i] = strings.ReplaceAll(label, ",", `\,`)
	}
	return connect.Parameter{Name: "allowed", Value: strings.Join(escaped, ",")}
}

// defaultOf returns a column's default as its values are written, or nil.
func (col *column) defaultOf(c *change.Column) *connect.Value {
	if c.Default == nil {
		return nil
	}
	text := *c.Default
	literal := change.Value{State: change.Present}
	var err error
	switch c.Type {
	case change.TinyInt, change.SmallInt, change.MediumInt, change.Int, change.BigInt, change.Year:
		digits, negative := strings.CutPrefix(text, "-")
		if literal.Num, err = strconv.ParseUint(digits, 10, 64); negative {
			literal.Num = -literal.Num
		}
	case change.Bit:
		literal.Num, err = strconv.ParseUint(strings.Trim(text, "b'"), 2, 64)
	case change.Float, change.Double:
		var f float64
		f, err = strconv.ParseFloat(text, 64)
		literal.Num = math.Float64bits(f)
	case change.Date, change.DateTime, change.Timestamp:
		// Debezium uses 1970 as the current time, which for a TIMESTAMP is the zero date.
		if text == currentTimestamp && c.Nullable && c.Type == change.Timestamp {
			return nil
		} else if text == currentTimestamp {
			return new(col.epoch())
		}
		literal.Data = []byte(text)
	case change.Decimal:
		_, err = strconv.ParseFloat(text, 64)
		literal.Data = []byte(text)
	case change.Geometry, change.Vector:
		return nil
	default:
		literal.Data = []byte(text)
	}
	var value connect.Value
	new(workspace).convert(&value, col, &literal)
	if err != nil || value.State != change.Present {
		return nil
	}
	return &value
}

// epoch returns the start of 1970 as a value of a column of dates.
func (col *column) epoch() connect.Value {
	if col.conversion != toZoned {
		return connect.Number(0)
	}
	return connect.Text("1970-01-01T00:00:00Z")
}
