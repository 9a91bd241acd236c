package canal

import (
	"bytes"
	"math"
	"time"
	"unicode/utf8"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
)

// style holds the string formatting that varies between Canal installations.
type style struct {
	zone          *time.Location
	shortDecimals bool
}

// decimal returns a DECIMAL's text. The binlog holds the fraction in groups of
// nine digits, and Canal up to 1.1.7 skips a last, shorter group that is zero.
func (s style) decimal(text []byte) []byte {
	if !s.shortDecimals {
		return text
	}
	_, fraction, _ := bytes.Cut(text, []byte("."))
	group := fraction[len(fraction)/9*9:]
	if len(group) == 0 || len(bytes.Trim(group, "0")) > 0 {
		return text
	}
	return text[:len(text)-min(len(group), len(fraction)-1)]
}

// appendText appends, in UTF-8, the string that Canal makes of a Present value.
func appendText(dst []byte, t change.Type, unsigned bool, v *change.Value, s style) []byte {
	switch t {
	case change.TinyInt, change.SmallInt, change.MediumInt, change.Int, change.BigInt:
		return format.AppendInteger(dst, v.Num, unsigned)
	case change.Year, change.Bit, change.Enum, change.Set:
		if t == change.Year && v.Num == 0 {
			return append(dst, "0000"...)
		}
		return format.AppendInteger(dst, v.Num, true)
	case change.Float:
		return format.AppendJavaFloat(dst, v.Float(), 32)
	case change.Double:
		return format.AppendJavaFloat(dst, v.Float(), 64)
	case change.Vector:
		return format.AppendVector(dst, v.Data, format.AppendJavaFloat)
	case change.Timestamp:
		return appendInZone(dst, v.Data, s.zone)
	case change.Decimal:
		return append(dst, s.decimal(v.Data)...)
	case change.Binary, change.VarBinary, change.Blob, change.Geometry:
		for _, b := range v.Data {
			dst = utf8.AppendRune(dst, rune(b))
		}
		return dst
	}
	return append(dst, v.Data...)
}

// appendValue appends v, which is not Absent, as a JSON string or null.
func appendValue(dst []byte, field *format.Field, v *change.Value, s style) []byte {
	if field.IsNull(v) {
		return append(dst, "null"...)
	}
	switch field.Type {
	case change.Char, change.VarChar, change.Text, change.JSON, change.Date, change.Time, change.DateTime,
		change.UUID, change.Inet4, change.Inet6:
		return format.AppendText(dst, v.Data)
	case change.Binary, change.VarBinary, change.Blob, change.Geometry:
		return format.AppendLatin1(dst, v.Data)
	case change.Decimal:
		return format.AppendText(dst, s.decimal(v.Data))
	case change.Timestamp:
		if !shifts(v.Data, s.zone) {
			return format.AppendText(dst, v.Data)
		}
	}
	return append(appendText(append(dst, '"'), field.Type, field.Unsigned, v, s), '"')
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
