package scalar

import "encoding/binary"

// The functions here read a stored form as a number, for formats that have no use
// for its text. They decline what is invalid and what is rare.

// Unscaled returns the digits of a DECIMAL of up to 18, without the point.
func Unscaled(stored []byte, precision, scale int) (n int64, ok bool) {
	if precision > 2*groupDigits {
		return 0, false
	}
	groups := decimalGroups{rest: stored, sign: 0x80}
	if stored[0]&0x80 == 0 {
		groups.invert = 0xff
	}
	for left := precision - scale; left > 0; {
		digits := (left-1)%groupDigits + 1
		left -= digits
		n = n*int64(powersOfTen[digits]) + int64(groups.next(digits))
	}
	for left := scale; left > 0; left -= groupDigits {
		digits := min(left, groupDigits)
		n = n*int64(powersOfTen[digits]) + int64(groups.next(digits))
	}
	if groups.invert != 0 {
		n = -n
	}
	return n, !groups.invalid
}

// DateDays returns the days from 1970 to a DATE that the calendar has.
func DateDays(stored []byte) (days int64, ok bool) {
	n := uint32(stored[0]) | uint32(stored[1])<<8 | uint32(stored[2])<<16
	return daysSinceEpoch(n>>9, n>>5&15, n&31)
}

// DateTimeMicros returns the microseconds from 1970 to a DATETIME that the calendar has.
func DateTimeMicros(stored []byte, scale int) (micros int64, ok bool) {
	n := uint64(stored[0])<<32 | uint64(binary.BigEndian.Uint32(stored[1:]))
	t := unpack(n^dateTimeZero, readFraction(stored[5:]))
	days, ok := daysSinceEpoch(t.year, t.month, t.day)
	seconds := days*86400 + int64(t.hour*3600+t.minute*60+t.second)
	hasHiddenDigit := scale%2 == 1 && t.micros%powersOfTen[MaxScale-scale] != 0
	return seconds*1e6 + int64(t.micros),
		ok && n >= dateTimeZero && t.hour < 24 && t.minute < 60 && t.second < 60 && t.micros < 1e6 && !hasHiddenDigit
}

// monthDays leaves out 29 February, which is rare enough to be declined.
var monthDays = [16]uint32{1: 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31}

// daysSinceEpoch is the inverse of the arithmetic in fromUnix.
func daysSinceEpoch(year, month, day uint32) (days int64, ok bool) {
	ok = year >= 1 && year <= 9999 && day >= 1 && day <= monthDays[month&15]
	if month <= 2 {
		year, month = year-1, month+12
	}
	century := year / 100
	return int64(daysIn4Years*year/4-century+century/4+(979*month-2919)/32+day-1) - daysBeforeEpoch, ok
}
