package scalar

import (
	"encoding/binary"

	"github.com/millrace-cdc/millrace/pipeline/direct/jsontext"
)

// The functions here read a stored form as a number, which is quicker than reading
// it digit by digit. They decline what is invalid and what is rare.

// A SmallDecimal reads a DECIMAL type whose values fit a word and whose fraction
// has up to eight digits. That is nearly every one in use.
type SmallDecimal struct {
	fractionBits, lowBits uint8 // of the fraction and of the group before the point
	scale                 uint8
	highLimit, lowLimit   uint32
}

// NewSmallDecimal reports whether a type is small.
func NewSmallDecimal(precision, scale int) (_ SmallDecimal, ok bool) {
	whole := precision - scale
	if scale >= groupDigits || DecimalSize(precision, scale) > 8 {
		return SmallDecimal{}, false
	}
	low := min(whole, groupDigits)
	return SmallDecimal{
		fractionBits: uint8(8 * groupSizes[scale]), lowBits: uint8(8 * groupSizes[low]), scale: uint8(scale),
		highLimit: powersOfTen[whole-low], lowLimit: powersOfTen[low],
	}, true
}

func (d *SmallDecimal) split(stored []byte) (whole uint64, fraction uint32, negative, ok bool) {
	sign := uint64(1) << ((8*len(stored) - 1) & 63)
	n := BigEndian(stored)
	negative = n&sign == 0
	if negative {
		n = ^n
	}
	n &= sign - 1
	fraction, n = uint32(n&(1<<(d.fractionBits&63)-1)), n>>(d.fractionBits&63)
	high, low := n>>(d.lowBits&63), n&(1<<(d.lowBits&63)-1)
	ok = high < uint64(d.highLimit) && low < uint64(d.lowLimit) && fraction < powersOfTen[d.scale]
	return high*1e9 + low, fraction, negative, ok
}

// Append is AppendDecimal.
func (d *SmallDecimal) Append(dst, stored []byte) ([]byte, bool) {
	whole, fraction, negative, ok := d.split(stored)
	if negative {
		dst = append(dst, '-')
	}
	dst = jsontext.AppendUint(dst, whole)
	if d.scale > 0 && ok {
		dst = jsontext.AppendPadded(append(dst, '.'), fraction, int(d.scale))
	}
	return dst, ok
}

// Unscaled returns the digits without the point.
func (d *SmallDecimal) Unscaled(stored []byte) (n int64, ok bool) {
	whole, fraction, negative, ok := d.split(stored)
	n = int64(whole)*int64(powersOfTen[d.scale]) + int64(fraction)
	if negative {
		n = -n
	}
	return n, ok
}

// DateDays returns the days from 1970 to a valid DATE.
func DateDays(stored []byte) (days int64, ok bool) {
	n := uint32(stored[0]) | uint32(stored[1])<<8 | uint32(stored[2])<<16
	return daysSinceEpoch(n>>9, n>>5&15, n&31)
}

// DateTimeMicros returns the microseconds from 1970 to a valid DATETIME.
func DateTimeMicros(stored []byte, scale int) (micros int64, ok bool) {
	n := uint64(stored[0])<<32 | uint64(binary.BigEndian.Uint32(stored[1:]))
	var t dateTime
	t.unpack(n^dateTimeZero, readFraction(stored[5:]))
	days, ok := daysSinceEpoch(t.year, t.month, t.day)
	seconds := days*86400 + int64(t.hour*3600+t.minute*60+t.second)
	hasHiddenDigit := scale%2 == 1 && t.micros%powersOfTen[MaxScale-scale] != 0
	return seconds*1e6 + int64(t.micros),
		ok && n >= dateTimeZero && t.hour < 24 && t.minute < 60 && t.second < 60 && t.micros < 1e6 && !hasHiddenDigit
}

// monthDays leaves out 29 February, which is rare enough to be declined.
var monthDays = [16]uint32{1: 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31}

// daysSinceEpoch is the inverse of the arithmetic in setUnix.
func daysSinceEpoch(year, month, day uint32) (days int64, ok bool) {
	ok = year >= 1 && year <= 9999 && day >= 1 && day <= monthDays[month&15]
	if month <= 2 {
		year, month = year-1, month+12
	}
	century := year / 100
	return int64(daysIn4Years*year/4-century+century/4+(979*month-2919)/32+day-1) - daysBeforeEpoch, ok
}
