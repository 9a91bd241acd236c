package maxwell

import (
	"bytes"
	"math"
	"strconv"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
)

// isNull is also true for the empty string that an ENUM stores for an invalid value.
func (c *column) isNull(v *change.Value) bool {
	return v.State == change.Absent || c.IsNull(v) || c.Type == change.Enum && v.Num == 0
}

func (c *column) appendMember(dst []byte, v *change.Value, nulls bool) []byte {
	if v.State == change.Absent || !nulls && c.isNull(v) {
		return dst
	}
	return c.appendValue(append(dst, c.Label...), v)
}

func (c *column) appendValue(dst []byte, v *change.Value) []byte {
	if c.isNull(v) {
		return append(dst, "null"...)
	}
	switch c.Type {
	case change.Float:
		return appendFloat(dst, v.Float(), 32)
	case change.Double:
		return appendFloat(dst, v.Float(), 64)
	case change.Decimal:
		return appendDecimal(dst, v.Data)
	case change.Set:
		return c.appendSet(dst, v.Num)
	case change.JSON:
		return appendDocument(dst, v.Data)
	case change.Geometry:
		return appendGeometry(dst, v.Data)
	case change.Vector:
		return format.AppendVector(dst, v.Data, appendFloat)
	}
	return c.AppendValue(dst, v)
}

// appendFloat quotes NaN and infinity, as Maxwell's library does.
func appendFloat(dst []byte, f float64, size int) []byte {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return append(format.AppendJavaFloat(append(dst, '"'), f, size), '"')
	}
	return format.AppendJavaFloat(dst, f, size)
}

// appendDecimal appends what BigDecimal.toString makes of a DECIMAL's text. That is the
// same text, unless the first significant digit is beyond the sixth decimal place.
func appendDecimal(dst, text []byte) []byte {
	digits, negative := bytes.CutPrefix(text, []byte("-"))
	if len(digits) < len("0.0000001") || string(digits[:8]) != "0.000000" {
		return append(dst, text...)
	}
	if negative {
		dst = append(dst, '-')
	}
	place := 7
	for digits = digits[8:]; len(digits) > 1 && digits[0] == '0'; digits = digits[1:] {
		place++
	}
	dst = append(dst, digits[0])
	if len(digits) > 1 {
		dst = append(append(dst, '.'), digits[1:]...)
	}
	return strconv.AppendInt(append(dst, "E-"...), int64(place), 10)
}

func (c *column) appendSet(dst []byte, mask uint64) []byte {
	dst = append(dst, '[')
	start := len(dst)
	for i, member := range c.members {
		if mask>>i&1 == 0 {
			continue
		}
		if len(dst) > start {
			dst = append(dst, ',')
		}
		dst = append(dst, member...)
	}
	return append(dst, ']')
}

// appendDocument writes null for the empty value that a JSON column can hold.
func appendDocument(dst, document []byte) []byte {
	if len(document) == 0 {
		return append(dst, "null"...)
	}
	return format.AppendCompact(dst, document)
}
