package connect

import (
	"encoding/binary"
	"math/bits"
)

// Unscaled is a buffer for a decimal's bytes. MySQL's 65 digits need 28.
type Unscaled [32]byte

// Of returns the digits of text, without their point, as the shortest big-endian
// two's complement: what Java's BigInteger.toByteArray gives.
func (u *Unscaled) Of(text []byte) []byte {
	var limbs [4]uint64 // lowest first
	var chunk, shift uint64 = 0, 1
	flush := func() {
		for i, limb := range limbs {
			high, low := bits.Mul64(limb, shift)
			sum, carry := bits.Add64(low, chunk, 0)
			limbs[i], chunk = sum, high+carry
		}
		chunk, shift = 0, 1
	}
	for _, c := range text {
		if c < '0' {
			continue // the sign or the point
		}
		chunk, shift = chunk*10+uint64(c-'0'), shift*10
		if shift == 1e19 {
			flush()
		}
	}
	flush()

	negative := len(text) > 0 && text[0] == '-'
	var borrow uint64
	for i, limb := range limbs {
		if negative {
			limb, borrow = bits.Sub64(0, limb, borrow)
		}
		binary.BigEndian.PutUint64(u[len(u)-8*(i+1):], limb)
	}
	// Drop a leading byte if it only repeats the sign of the next.
	number := u[:]
	for len(number) > 1 && int8(number[0]) == int8(number[1])>>7 {
		number = number[1:]
	}
	return number
}
