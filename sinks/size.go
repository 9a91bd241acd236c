package sinks

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
)

// Size is a number of bytes, written 32MiB, 32 mb, 1.5G or 4096. As in MySQL's
// and Kafka's own settings, every unit is a power of 1024.
type Size int64

// Units of Size.
const (
	KiB Size = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
)

var sizeUnits = [...]string{"B", "KiB", "MiB", "GiB", "TiB"}

func (s Size) String() string {
	unit := 0
	for ; s != 0 && s%KiB == 0 && unit < len(sizeUnits)-1; unit++ {
		s /= KiB
	}
	return strconv.FormatInt(int64(s), 10) + sizeUnits[unit]
}

// MarshalText implements encoding.TextMarshaler.
func (s Size) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) error {
	trimmed := strings.TrimSpace(string(text))
	digits := strings.TrimRightFunc(trimmed, unicode.IsLetter)
	number, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	suffix := strings.ToLower(trimmed[len(digits):])
	for power, unit := range sizeUnits {
		unit = strings.ToLower(unit)
		spelled := suffix == "" || suffix == unit || suffix == unit[:1] || power > 0 && (suffix == unit[:1]+"b" || suffix == unit[:2])
		if bytes := math.Ldexp(number, 10*power); spelled && err == nil && bytes >= 0 && bytes < 1<<62 {
			*s = Size(bytes)
			return nil
		}
	}
	return fmt.Errorf("%.40q is not a size such as 512KiB, 32MiB or 4GiB", text)
}
