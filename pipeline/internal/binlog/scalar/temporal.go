package scalar

import "encoding/binary"

// MaxScale is the most digits that a fraction of a second has.
const MaxScale = 6

// The functions for temporal types take a stored form of the right size and a scale of
// at most MaxScale, and report whether the form is valid. Zero months and days, and
// days that a month does not have, count as valid, because servers store and print
// them.

// FractionSize returns how many bytes a fraction of a second adds to a value.
func FractionSize(scale int) int { return (scale + 1) / 2 }

// fractionUnits holds the microseconds in one unit of a fraction, by its size.
var fractionUnits = [...]uint32{0, 10000, 100, 1}

func readFraction(stored []byte) (micros uint32) {
	return uint32(BigEndian(stored)) * fractionUnits[len(stored)]
}

// AppendDate appends a DATE of three bytes.
func AppendDate(dst, stored []byte) ([]byte, bool) {
	n := uint32(stored[0]) | uint32(stored[1])<<8 | uint32(stored[2])<<16
	return appendDate(dst, n>>9, n>>5&15, n&31)
}

// dateTimeZero is the stored form of 0000-00-00 00:00:00.
const dateTimeZero = 1 << 39

// AppendDateTime appends a DATETIME of five bytes and a fraction.
func AppendDateTime(dst, stored []byte, scale int) ([]byte, bool) {
	n := uint64(stored[0])<<32 | uint64(binary.BigEndian.Uint32(stored[1:]))
	var t dateTime
	t.unpack(n^dateTimeZero, readFraction(stored[5:]))
	dst, ok := t.append(dst, scale)
	return dst, ok && n >= dateTimeZero
}

// AppendTimestamp appends, in UTC, a TIMESTAMP of four bytes and a fraction.
func AppendTimestamp(dst, stored []byte, scale int) ([]byte, bool) {
	var t dateTime
	t.setUnix(binary.BigEndian.Uint32(stored), readFraction(stored[4:]))
	return t.append(dst, scale)
}

// AppendTime appends a TIME of three bytes and a fraction. Together they are one
// number with an offset, so a negative time's fraction borrows from its seconds.
func AppendTime(dst, stored []byte, scale int) ([]byte, bool) {
	fractionSize := len(stored) - 3
	fractionBits := 8 * fractionSize
	dst, n := appendSign(dst, int64(BigEndian(stored))-1<<(23+fractionBits))
	clock, fraction := uint32(n>>fractionBits), uint32(n&(1<<fractionBits-1))
	return appendDuration(dst, clock>>12, clock>>6&63, clock&63, fraction*fractionUnits[fractionSize], scale)
}

// The packed forms are those inside JSON documents: 24 bits of microseconds
// under the fields of a DATETIME or TIME.
const (
	packedShift = 24
	packedMask  = 1<<packedShift - 1
)

// AppendPackedDate appends the date of a packed value.
func AppendPackedDate(dst []byte, packed int64) ([]byte, bool) {
	var t dateTime
	t.unpack(uint64(packed)>>packedShift, 0)
	return appendDate(dst, t.year, t.month, t.day)
}

// AppendPackedDateTime appends a packed DATETIME with all six decimals.
func AppendPackedDateTime(dst []byte, packed int64) ([]byte, bool) {
	var t dateTime
	t.unpack(uint64(packed)>>packedShift, uint32(packed&packedMask))
	return t.append(dst, MaxScale)
}

// AppendPackedTime appends a packed TIME with all six decimals.
func AppendPackedTime(dst []byte, packed int64) ([]byte, bool) {
	dst, n := appendSign(dst, packed)
	clock := uint32(n >> packedShift)
	return appendDuration(dst, clock>>12, clock>>6&63, clock&63, uint32(n&packedMask), MaxScale)
}

// dateTime is filled in place: as a value it has too many fields for registers.
type dateTime struct {
	year, month, day, hour, minute, second, micros uint32
}

func (t *dateTime) unpack(fields uint64, micros uint32) {
	months, clock := uint32(fields>>22), uint32(fields)
	t.year, t.month, t.day = months/13, months%13, clock>>17&31
	t.hour, t.minute, t.second, t.micros = clock>>12&31, clock>>6&63, clock&63, micros
}

const daysBeforeEpoch, daysIn4Years = 719468, 1461

// setUnix takes unsigned seconds, as MariaDB does from 11.5. Zero stands for
// the zero date. The calendar arithmetic is Neri and Schneider's, in which years
// begin in March.
func (t *dateTime) setUnix(seconds, micros uint32) {
	if seconds == 0 && micros == 0 {
		*t = dateTime{}
		return
	}
	const daysIn400Years, january = 146097, 306
	days, clock := seconds/86400, seconds%86400
	quarterDays := 4*(days+daysBeforeEpoch) + 3
	century, inCentury := quarterDays/daysIn400Years, quarterDays%daysIn400Years|3
	year, dayOfYear := 100*century+inCentury/daysIn4Years, inCentury%daysIn4Years/4
	monthAndDay := 2141*dayOfYear + 197913
	month, day := monthAndDay>>16, monthAndDay&0xffff/2141+1
	if dayOfYear >= january {
		year, month = year+1, month-12
	}
	t.year, t.month, t.day = year, month, day
	t.hour, t.minute, t.second, t.micros = clock/3600, clock/60%60, clock%60, micros
}

func (t *dateTime) append(dst []byte, scale int) ([]byte, bool) {
	valid := t.year <= 9999 && t.month <= 12 && t.day <= 31 && t.hour < 24 && t.minute < 60 && t.second < 60 && t.micros < 1e6
	// Three words hold "2006-01-", "02 15:04" and ":05.", and a fourth the fraction.
	dst, text := extend(dst, 28)
	binary.LittleEndian.PutUint64(text, pair(t.year/100)|pair(t.year%100)<<16|'-'<<32|pair(t.month)<<40|'-'<<56)
	binary.LittleEndian.PutUint64(text[8:], pair(t.day)|' '<<16|pair(t.hour)<<24|':'<<40|pair(t.minute)<<48)
	binary.LittleEndian.PutUint32(text[16:], uint32(':'|pair(t.second)<<8|'.'<<24))
	end := len(dst) - len(text) + len("0000-00-00 00:00:00")
	if scale > 0 {
		binary.LittleEndian.PutUint64(text[20:], pair(t.micros/10000)|pair(t.micros/100%100)<<16|pair(t.micros%100)<<32)
		end += 1 + scale
	}
	return dst[:end], valid
}

func appendDate(dst []byte, year, month, day uint32) ([]byte, bool) {
	t := dateTime{year: year, month: month, day: day}
	dst, ok := t.append(dst, 0)
	return dst[:len(dst)-len(" 00:00:00")], ok
}

func appendSign(dst []byte, n int64) (_ []byte, magnitude uint64) {
	if n < 0 {
		return append(dst, '-'), uint64(-n)
	}
	return dst, uint64(n)
}

func appendDuration(dst []byte, hours, minutes, seconds, micros uint32, scale int) ([]byte, bool) {
	if hours >= 100 {
		dst = append(dst, '0'+byte(hours/100))
	}
	const layout = "00:00:00.000000"
	start := len(dst)
	dst = append(dst, layout...)
	text := (*[len(layout)]byte)(dst[start:])
	putPair(text[0:], hours%100)
	putPair(text[3:], minutes)
	putPair(text[6:], seconds)
	end := len("00:00:00")
	if scale > 0 {
		putDigits(text[9:], micros)
		end += 1 + scale
	}
	return dst[:start+end], hours < 1000 && minutes < 60 && seconds < 60 && micros < 1e6
}
