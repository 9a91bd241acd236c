package format

import (
	"unicode/utf16"
	"unicode/utf8"
)

// JavaHash returns String.hashCode of UTF-8 text, which runs over UTF-16 units.
func JavaHash(text []byte) int32 {
	var h int32
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if utf16.RuneLen(r) == 2 {
			var high rune
			high, r = utf16.EncodeRune(r)
			h = 31*h + high
		}
		h, text = 31*h+r, text[size:]
	}
	return h
}

// Magnitude returns |h|, so that Magnitude(h) % n is Java's Math.abs(h % n).
func Magnitude(h int32) uint32 {
	if h < 0 {
		return -uint32(h)
	}
	return uint32(h)
}
