package format

import (
	"bytes"
	"math"
	"strconv"

	"github.com/millrace-cdc/millrace/pipeline/direct/jsontext"
)

// AppendInteger appends the Num of an integer column.
func AppendInteger(dst []byte, num uint64, unsigned bool) []byte {
	if !unsigned && int64(num) < 0 {
		dst, num = append(dst, '-'), -num
	}
	return jsontext.AppendUint(dst, num)
}

// AppendFloat appends the shortest JSON number that reads back as f at the given
// size, 32 or 64 bits. JSON has no NaN or infinity, so they become null.
func AppendFloat(dst []byte, f float64, size int) []byte {
	switch abs := math.Abs(f); {
	case math.IsNaN(f) || math.IsInf(f, 0):
		return append(dst, "null"...)
	case abs == 0 || abs >= rounded(1e-6, size) && abs < rounded(1e21, size):
		return strconv.AppendFloat(dst, f, 'f', -1, size)
	}
	dst = strconv.AppendFloat(dst, f, 'e', -1, size)
	if n := len(dst); string(dst[n-4:n-1]) == "e-0" {
		dst = append(dst[:n-2], dst[n-1])
	}
	return dst
}

func rounded(f float64, size int) float64 {
	if size == 32 {
		return float64(float32(f))
	}
	return f
}

// AppendJavaFloat appends what Float.toString (size 32) or Double.toString
// (size 64) returns from Java 19 on: 1.0, 0.001, 1.0E7, NaN. Where two shortest
// texts are equally near, as for the float 2^-12, it may pick the other.
func AppendJavaFloat(dst []byte, f float64, size int) []byte {
	start := len(dst)
	switch abs := math.Abs(f); {
	case math.IsNaN(f):
		return append(dst, "NaN"...)
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	case abs == 0 || abs >= 1e-3 && abs < 1e7:
		dst = strconv.AppendFloat(dst, f, 'f', -1, size)
		if bytes.IndexByte(dst[start:], '.') < 0 {
			dst = append(dst, ".0"...)
		}
		return dst
	}
	dst = strconv.AppendFloat(dst, f, 'e', -1, size)
	if bytes.IndexByte(dst[start:], '.') < 0 {
		// Java takes the nearest two digits, so 5e-324 is 4.9E-324.
		dst = strconv.AppendFloat(dst[:start], f, 'e', 1, size)
	}
	e := bytes.LastIndexByte(dst, 'e')
	sign, exponent := dst[e+1], bytes.TrimLeft(dst[e+2:], "0")
	dst = append(dst[:e], 'E')
	if sign == '-' {
		dst = append(dst, '-')
	}
	return append(dst, exponent...)
}
