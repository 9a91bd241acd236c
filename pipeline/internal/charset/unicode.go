package charset

import (
	"encoding/binary"
	"slices"
	"unicode/utf16"
	"unicode/utf8"
)

// asciiPrefix returns the number of ASCII bytes that src starts with.
func asciiPrefix(src []byte) int {
	rest := src
	for len(rest) >= 8 && binary.LittleEndian.Uint64(rest)&0x8080808080808080 == 0 {
		rest = rest[8:]
	}
	for len(rest) > 0 && rest[0] < utf8.RuneSelf {
		rest = rest[1:]
	}
	return len(src) - len(rest)
}

// utf8Codec is utf8mb4 or, without the supplementary characters, utf8mb3.
type utf8Codec struct{ supplementary bool }

func (c utf8Codec) isUTF8(src []byte) bool {
	if c.supplementary {
		return utf8.Valid(src)
	}
	rest := src[asciiPrefix(src):]
	return utf8.Valid(rest) && !slices.ContainsFunc(rest, func(b byte) bool { return b >= 0xF0 })
}

func (c utf8Codec) appendWhole(dst, src []byte) (_, cut []byte) {
	if c.isUTF8(src) {
		return append(dst, src...), nil
	}
	for len(src) > 0 {
		r, size := utf8.DecodeRune(src)
		switch {
		case !utf8.FullRune(src) && (c.supplementary || src[0] < 0xF0), len(src) == 2 && startsSurrogate(src):
			return dst, src
		case len(src) >= 3 && startsSurrogate(src) && src[2]&0xC0 == 0x80:
			r, size = utf8.RuneError, 3 // a surrogate
		case r == utf8.RuneError && size == 1, size == 4 && !c.supplementary:
			r, size = unknown, 1
		}
		dst, src = utf8.AppendRune(dst, r), src[size:]
	}
	return dst, nil
}

func startsSurrogate(src []byte) bool { return src[0] == 0xED && src[1]&0xE0 == 0xA0 }

// wideCodec decodes the first character of a set with no one-byte codes. It
// returns a surrogate as it is, for utf8.AppendRune to replace, and size 0 if
// src ends within the character.
type wideCodec func(src []byte) (r rune, size int)

func (wideCodec) isUTF8(src []byte) bool { return len(src) == 0 }

func (decode wideCodec) appendWhole(dst, src []byte) (_, cut []byte) {
	for r, size := decode(src); size > 0; r, size = decode(src) {
		dst, src = utf8.AppendRune(dst, r), src[size:]
	}
	return dst, src
}

func decodeUCS2(src []byte) (rune, int) {
	if len(src) < 2 {
		return 0, 0
	}
	return rune(binary.BigEndian.Uint16(src)), 2
}

func decodeUTF16BE(src []byte) (rune, int) { return decodeUTF16(src, 0, 1) }
func decodeUTF16LE(src []byte) (rune, int) { return decodeUTF16(src, 1, 0) }

// decodeUTF16 takes the indexes of a unit's high and low byte.
func decodeUTF16(src []byte, high, low int) (rune, int) {
	if len(src) < 2 {
		return 0, 0
	}
	first := rune(src[high])<<8 | rune(src[low])
	if !utf16.IsSurrogate(first) {
		return first, 2
	}
	if len(src) >= 4 {
		if r := utf16.DecodeRune(first, rune(src[2+high])<<8|rune(src[2+low])); r != utf8.RuneError {
			return r, 4
		}
	} else if first < 0xDC00 { // the first of a pair
		return 0, 0
	}
	return unknown, 1
}

func decodeUTF32(src []byte) (rune, int) {
	if len(src) < 4 {
		return 0, 0
	}
	if binary.BigEndian.Uint32(src) > utf8.MaxRune {
		return unknown, 1
	}
	return rune(binary.BigEndian.Uint32(src)), 4
}
