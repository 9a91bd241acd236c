package canal

import (
	"math"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
)

// appendValue appends v, which is not Absent, as a string or null.
func appendValue(dst []byte, field *format.Field, v *change.Value) []byte {
	if field.IsNull(v) {
		return append(dst, "null"...)
	}
	switch field.Type {
	case change.TinyInt, change.SmallInt, change.MediumInt, change.Int, change.BigInt:
		dst = format.AppendInteger(append(dst, '"'), v.Num, field.Unsigned)
	case change.Year, change.Bit, change.Enum, change.Set:
		if field.Type == change.Year && v.Num == 0 {
			return append(dst, `"0000"`...)
		}
		dst = format.AppendInteger(append(dst, '"'), v.Num, true)
	case change.Float:
		dst = format.AppendJavaFloat(append(dst, '"'), v.Float(), 32)
	case change.Double:
		dst = format.AppendJavaFloat(append(dst, '"'), v.Float(), 64)
	case change.Vector:
		dst = format.AppendVector(append(dst, '"'), v.Data, format.AppendJavaFloat)
	case change.Binary, change.VarBinary, change.Blob, change.Geometry:
		return format.AppendLatin1(dst, v.Data)
	default:
		return format.AppendText(dst, v.Data)
	}
	return append(dst, '"')
}

// jdbcType is a constant of java.sql.Types.
type jdbcType int16

const (
	jdbcBit       jdbcType = -7
	jdbcTinyInt   jdbcType = -6
	jdbcBigInt    jdbcType = -5
	jdbcChar      jdbcType = 1
	jdbcDecimal   jdbcType = 3
	jdbcInteger   jdbcType = 4
	jdbcSmallInt  jdbcType = 5
	jdbcReal      jdbcType = 7
	jdbcDouble    jdbcType = 8
	jdbcVarChar   jdbcType = 12
	jdbcDate      jdbcType = 91
	jdbcTime      jdbcType = 92
	jdbcTimestamp jdbcType = 93
	jdbcOther     jdbcType = 1111
	jdbcBlob      jdbcType = 2004
	jdbcClob      jdbcType = 2005
)

var jdbcTypes = [math.MaxUint8 + 1]jdbcType{
	change.TinyInt: jdbcTinyInt, change.SmallInt: jdbcSmallInt, change.MediumInt: jdbcInteger,
	change.Int: jdbcInteger, change.BigInt: jdbcBigInt, change.Year: jdbcVarChar, change.Bit: jdbcBit,
	change.Float: jdbcReal, change.Double: jdbcDouble, change.Decimal: jdbcDecimal,
	change.Date: jdbcDate, change.Time: jdbcTime, change.DateTime: jdbcTimestamp, change.Timestamp: jdbcTimestamp,
	change.Char: jdbcChar, change.VarChar: jdbcVarChar, change.Text: jdbcClob, change.JSON: jdbcVarChar,
	change.UUID: jdbcChar, change.Inet4: jdbcChar, change.Inet6: jdbcChar,
	change.Enum: jdbcInteger, change.Set: jdbcBit,
	change.Binary: jdbcBlob, change.VarBinary: jdbcBlob, change.Blob: jdbcBlob, change.Geometry: jdbcBlob,
	change.Vector: jdbcOther,
}

// sqlType returns Canal's code, which depends on the value: an unsigned number
// that Java's signed type cannot hold takes the next wider one, and two types
// have another code when they are NULL.
func sqlType(field *format.Field, v *change.Value) jdbcType {
	switch t := field.Type; {
	case v.State == change.Null && t == change.Set:
		return jdbcBlob
	case v.State == change.Null && t == change.JSON:
		return jdbcOther
	case !field.Unsigned:
	case t == change.TinyInt && v.Num > math.MaxInt8:
		return jdbcSmallInt
	case t == change.SmallInt && v.Num > math.MaxInt16:
		return jdbcInteger
	case t == change.Int && v.Num > math.MaxInt32:
		return jdbcBigInt
	case t == change.BigInt && v.Num > math.MaxInt64:
		return jdbcDecimal
	}
	return jdbcTypes[field.Type]
}
