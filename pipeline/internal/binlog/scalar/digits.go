// Package scalar prints the servers' stored forms of numbers, times and
// addresses as SELECT does. It allocates only by growing the caller's buffer.
package scalar

import (
	"encoding/binary"
	"slices"
)

var powersOfTen = [...]uint32{1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9}

// pairs holds the two digits of each number below 100, the first in the low
// byte. It has 128 entries so that a mask can stand in for a bounds check.
var pairs = func() (table [128]uint16) {
	for n := range uint16(100) {
		table[n] = '0' + n/10 | ('0'+n%10)<<8
	}
	return table
}()

func pair(n uint32) uint64 { return uint64(pairs[n&127]) }

// putPair writes n, which is below 100, as two digits.
func putPair(dst []byte, n uint32) { binary.LittleEndian.PutUint16(dst, pairs[n&127]) }

// putDigits fills dst with the lowest digits of n.
func putDigits(dst []byte, n uint32) {
	i := len(dst)
	for ; i >= 2; i -= 2 {
		putPair(dst[i-2:], n%100)
		n /= 100
	}
	if i == 1 {
		dst[0] = '0' + byte(n%10)
	}
}

// extend lengthens dst by n bytes and returns those too.
func extend(dst []byte, n int) (whole, added []byte) {
	whole = slices.Grow(dst, n)[:len(dst)+n]
	return whole, whole[len(dst):]
}

// BigEndian reads a number of up to eight bytes.
func BigEndian(b []byte) (n uint64) {
	if size := len(b); size >= 4 && size <= 8 { // two loads, which may overlap
		return uint64(binary.BigEndian.Uint32(b))<<(8*(size-4)&63) | uint64(binary.BigEndian.Uint32(b[size-4:]))
	}
	for _, digit := range b {
		n = n<<8 | uint64(digit)
	}
	return n
}
