package jsonb

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"math"
	"strconv"

	"github.com/millrace-cdc/millrace/pipeline/direct/jsontext"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog/scalar"
)

func appendQuoted(dst, text []byte) []byte {
	dst, _ = jsontext.AppendEscaped(append(dst, '"'), text)
	return append(dst, '"')
}

// appendDouble writes the shortest digits that read back the same. The server
// uses an exponent below 1e-15, and from 1e15 unless there is a fraction.
func appendDouble(dst []byte, f float64, style Style) []byte {
	size, whole := math.Abs(f), f == math.Trunc(f)
	if size == 0 || size >= 1e-15 && (size < 1e15 || !whole) {
		dst = strconv.AppendFloat(dst, f, 'f', -1, 64)
		if whole && !style.bareWholeDoubles {
			dst = append(dst, ".0"...)
		}
		return dst
	}
	// The exponent has two digits or more, so only its plus sign differs from Go's.
	dst = strconv.AppendFloat(dst, f, 'e', -1, 64)
	if sign := bytes.LastIndexByte(dst, 'e') + 1; dst[sign] == '+' {
		dst = append(dst[:sign], dst[sign+1:]...)
	}
	return dst
}

// The column types whose opaque values are not printed as base64.
const (
	opaqueTimestamp = 7
	opaqueDate      = 10
	opaqueTime      = 11
	opaqueDateTime  = 12
	opaqueDecimal   = 246
)

// appendOpaque appends a value of an SQL type that JSON lacks.
func appendOpaque(dst []byte, columnType byte, stored []byte) (_ []byte, ok bool) {
	switch columnType {
	case opaqueDecimal:
		if len(stored) < 3 {
			return nil, false
		}
		precision, scale := int(stored[0]), int(stored[1])
		if scale > precision || len(stored)-2 != scalar.DecimalSize(precision, scale) {
			return nil, false
		}
		return scalar.AppendDecimal(dst, stored[2:], precision, scale)
	case opaqueDate:
		return appendTemporal(dst, stored, scalar.AppendPackedDate)
	case opaqueTime:
		return appendTemporal(dst, stored, scalar.AppendPackedTime)
	case opaqueDateTime, opaqueTimestamp:
		return appendTemporal(dst, stored, scalar.AppendPackedDateTime)
	}
	const bytesPerLine = 57
	dst = append(strconv.AppendUint(append(dst, `"base64:type`...), uint64(columnType), 10), ':')
	for ; len(stored) > bytesPerLine; stored = stored[bytesPerLine:] {
		dst = append(base64.StdEncoding.AppendEncode(dst, stored[:bytesPerLine]), `\n`...)
	}
	return append(base64.StdEncoding.AppendEncode(dst, stored), '"'), true
}

func appendTemporal(dst, stored []byte, appendPacked func([]byte, int64) ([]byte, bool)) ([]byte, bool) {
	if len(stored) != 8 {
		return nil, false
	}
	dst, ok := appendPacked(append(dst, '"'), int64(binary.LittleEndian.Uint64(stored)))
	return append(dst, '"'), ok
}
