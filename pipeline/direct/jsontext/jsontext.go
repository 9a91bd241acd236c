// Package jsontext appends JSON's numbers and strings eight bytes at a time, and parses valid JSON.
//
// Its Append functions store whole words and then trim the excess, so they may write to
// dst's spare capacity beyond what they return.
//
// Deprecated: Exported only for Millrace's own packages.
package jsontext

import (
	"encoding/base64"
	"encoding/binary"
	"math/bits"
	"slices"

	vectorized "github.com/segmentio/asm/base64"
)

// ones has a 1 in each byte of a word.
const ones = 0x0101010101010101

// Reserve makes room for size more bytes. If dst has to move, it also gets room for
// escapes and the rest of the message, so that a large value is not moved again.
func Reserve(dst []byte, size int) []byte {
	if cap(dst)-len(dst) >= size {
		return dst
	}
	return slices.Grow(dst, size+size/16)
}

// AppendInt appends n in decimal.
func AppendInt(dst []byte, n int64) []byte {
	if n < 0 {
		dst, n = append(dst, '-'), -n
	}
	return AppendUint(dst, uint64(n))
}

// AppendUint appends n in decimal.
func AppendUint(dst []byte, n uint64) []byte {
	if n >= 1e8 {
		return binary.LittleEndian.AppendUint64(AppendUint(dst, n/1e8), eightDigits(n%1e8)|'0'*ones)
	}
	digits := eightDigits(n)
	zeroBits := bits.TrailingZeros64(digits|1<<56) & 56 // the last digit always stays
	dst = binary.LittleEndian.AppendUint64(dst, (digits|'0'*ones)>>zeroBits)
	return dst[:len(dst)-zeroBits/8]
}

// AppendPadded appends the last width digits of n, which is below 1e8. width is from 1 to 8.
func AppendPadded(dst []byte, n uint32, width int) []byte {
	dst = binary.LittleEndian.AppendUint64(dst, (eightDigits(uint64(n))|'0'*ones)>>(8*(8-width)&56))
	return dst[:len(dst)-8+width]
}

// eightDigits returns the digits of n, which is below 1e8, one to a byte and the
// first in the lowest. Each step splits all lanes in two with one multiplication.
func eightDigits(n uint64) uint64 {
	fours := n/10000 | n%10000<<32
	hundreds := fours * 10486 >> 20 & 0x0000007f_0000007f
	twos := hundreds | (fours-100*hundreds)<<16
	tens := twos * 103 >> 10 & 0x000f_000f_000f_000f
	return tens | (twos-10*tens)<<8
}

// AppendBase64 appends data as a JSON string, with vector instructions where the CPU has them.
func AppendBase64(dst, data []byte) []byte {
	start, size := len(dst)+1, base64.StdEncoding.EncodedLen(len(data))
	dst = Reserve(dst, size+2)[:start+size+1]
	dst[start-1], dst[start+size] = '"', '"'
	vectorized.StdEncoding.Encode(dst[start:start+size], data)
	return dst
}

// AppendShortBase64 is AppendBase64 for a few bytes, which can then stay on the stack.
func AppendShortBase64(dst, data []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), data), '"')
}

// CloseObject makes an object of the members in dst[start:], each of which begins with a comma.
func CloseObject(dst []byte, start int) []byte {
	if len(dst) == start {
		return append(dst, "{}"...)
	}
	dst[start] = '{'
	return append(dst, '}')
}
