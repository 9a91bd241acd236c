package binlog

import (
	"encoding/binary"
	"math/bits"
)

// A cursor reads fields from the front of an event. A read past the end yields zero and
// sets failed permanently, so that a parser checks once, after its reads.
type cursor struct {
	rest   []byte
	failed bool
}

func (c *cursor) fail() { c.rest, c.failed = nil, true }

func (c *cursor) more() bool { return len(c.rest) > 0 }

func (c *cursor) take(n uint64) []byte {
	if n > uint64(len(c.rest)) {
		c.fail()
		return nil
	}
	field := c.rest[:n:n]
	c.rest = c.rest[n:]
	return field
}

// uint reads a little-endian number of size bytes.
func (c *cursor) uint(size uint64) uint64 { return littleEndian(c.take(size)) }

// packed reads the protocol's length-encoded number.
func (c *cursor) packed() uint64 {
	switch first := c.uint(1); first {
	case 252:
		return c.uint(2)
	case 253:
		return c.uint(3)
	case 254:
		return c.uint(8)
	case 251, 255:
		c.fail()
		return 0
	default:
		return first
	}
}

// varint reads a number of MySQL's serialization library, whose first byte ends
// in a one bit for each byte that follows.
func (c *cursor) varint() uint64 {
	first := c.uint(1)
	following := uint64(bits.TrailingZeros8(^uint8(first)))
	if following == 8 {
		return c.uint(8)
	}
	return (c.uint(following)<<8 | first) >> (following + 1)
}

func littleEndian(b []byte) (n uint64) {
	switch len(b) {
	case 4:
		return uint64(binary.LittleEndian.Uint32(b))
	case 8:
		return binary.LittleEndian.Uint64(b)
	}
	for i, digit := range b {
		n |= uint64(digit) << (8 * uint(i) & 63)
	}
	return n
}

// A bitmap holds its first bit in the lowest of its first byte.
type bitmap []byte

func bitmapSize(bits int) int { return (bits + 7) >> 3 }

func (b bitmap) has(i int) bool { return b[i>>3]>>(i&7)&1 != 0 }

// count returns how many of the first n bits are set. Servers leave the bits
// after them in either state.
func (b bitmap) count(n int) (set int) {
	for _, eight := range b[:n>>3] {
		set += bits.OnesCount8(eight)
	}
	if n&7 != 0 {
		set += bits.OnesCount8(b[n>>3] & (1<<(n&7) - 1))
	}
	return set
}
