package scalar

import "encoding/binary"

// The old temporal types are those of tables made before MySQL 5.6.4, or on
// MariaDB with mysql56_temporal_format=OFF. Without a fraction they are
// little-endian. With one, which only MariaDB allows, they are big-endian and
// count in units of the last decimal. The binlog does not tell the two apart.

// OldTimeSize returns the stored size of an old TIME.
func OldTimeSize(scale int) int { return [...]int{3, 4, 4, 5, 5, 5, 6}[scale] }

// OldDateTimeSize returns the stored size of an old DATETIME.
func OldDateTimeSize(scale int) int { return [...]int{8, 6, 6, 7, 7, 7, 8}[scale] }

// AppendOldTimestamp appends, in UTC, an old TIMESTAMP of four bytes and a fraction.
func AppendOldTimestamp(dst, stored []byte, scale int) ([]byte, bool) {
	var t dateTime
	if scale == 0 {
		t.setUnix(binary.LittleEndian.Uint32(stored), 0)
		return t.append(dst, 0)
	}
	micros := uint32(BigEndian(stored[4:])) * powersOfTen[MaxScale-scale]
	t.setUnix(binary.BigEndian.Uint32(stored), micros)
	return t.append(dst, scale)
}

// AppendOldDateTime appends an old DATETIME.
func AppendOldDateTime(dst, stored []byte, scale int) ([]byte, bool) {
	var n uint64
	next := func(radix uint64) uint32 {
		field := n % radix
		n /= radix
		return uint32(field)
	}
	var t dateTime
	if scale == 0 {
		n = binary.LittleEndian.Uint64(stored)
		t = dateTime{second: next(100), minute: next(100), hour: next(100), day: next(100), month: next(100)}
	} else {
		n = BigEndian(stored) * uint64(powersOfTen[MaxScale-scale])
		t = dateTime{micros: next(1e6), second: next(60), minute: next(60), hour: next(24), day: next(32), month: next(13)}
	}
	t.year = uint32(n)
	return t.append(dst, scale)
}

// AppendOldTime appends an old TIME.
func AppendOldTime(dst, stored []byte, scale int) ([]byte, bool) {
	if scale == 0 {
		dst, n := appendSign(dst, int64(stored[0])|int64(stored[1])<<8|int64(int8(stored[2]))<<16)
		return appendDuration(dst, uint32(n/10000), uint32(n/100%100), uint32(n%100), 0, 0)
	}
	const zero = 839 * 3600 * 1e6
	dst, micros := appendSign(dst, int64(BigEndian(stored))*int64(powersOfTen[MaxScale-scale])-zero)
	seconds := uint32(micros / 1e6)
	return appendDuration(dst, seconds/3600, seconds/60%60, seconds%60, uint32(micros%1e6), scale)
}
