package jsontext

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// Traits describes the characters in a text that its writer may need to handle specially.
type Traits uint8

// Traits of a text.
const (
	NonASCII Traits = 1 << iota
	// control stands for a character that was written as \u00xx.
	control
)

// DifferInJackson reports whether Jackson would escape a text with these traits
// differently. Jackson uses capitals in \u00XX, and surrogate pairs beyond U+FFFF.
func (t Traits) DifferInJackson(text []byte) bool {
	return t != 0 && (t&control != 0 || hasAstral(text))
}

const highBits = 0x80 * ones

// AppendEscaped appends the inside of a JSON string. It escapes only what JSON
// demands: quotes, backslashes and control characters.
func AppendEscaped(dst, text []byte) ([]byte, Traits) {
	at, size := len(dst), len(text)
	if cap(dst)-at < size+8 {
		return appendWithEscapes(dst, text, 0)
	}
	// Most text has nothing to escape, and is copied in whole words.
	out := dst[at : at+size+8]
	var seen, marks uint64
	switch {
	case size >= 8:
		for i := 0; i < size-8; i += 8 {
			word := binary.LittleEndian.Uint64(text[i : i+8])
			if markSpecial(word) != 0 {
				return appendWithEscapes(dst[:at+i], text[i:], seen)
			}
			binary.LittleEndian.PutUint64(out[i:i+8], word)
			seen |= word
		}
		word := binary.LittleEndian.Uint64(text[size-8:]) // overlaps the one before
		binary.LittleEndian.PutUint64(out[size-8:], word)
		seen, marks = seen|word, markSpecial(word)
	case size > 0:
		seen = shortWord(text)
		binary.LittleEndian.PutUint64(out, seen)
		marks = markSpecial(seen | padding(size))
	}
	if marks != 0 {
		done := (size - 1) &^ 7
		return appendWithEscapes(dst[:at+done], text[done:], seen)
	}
	return dst[:at+size], traitsOf(seen)
}

// appendWithEscapes is AppendEscaped for any text. seen is the OR of the words that were written
// before.
func appendWithEscapes(dst, text []byte, seen uint64) ([]byte, Traits) {
	var traits Traits
	dst = Reserve(dst, len(text)+8)
	for len(text) > 0 {
		var word uint64
		size := min(len(text), 8)
		if size == 8 {
			word = binary.LittleEndian.Uint64(text)
		} else {
			word = shortWord(text) | padding(size)
		}
		// Copy first and trim the excess. That is cheaper than finding the end of the plain
		// bytes and then copying them.
		dst = binary.LittleEndian.AppendUint64(dst, word)
		seen |= word
		marks := markSpecial(word)
		if marks == 0 {
			dst, text = dst[:len(dst)-8+size], text[size:]
			continue
		}
		plain := bits.TrailingZeros64(marks) / 8
		if escapes[text[plain]] == 'u' {
			traits |= control
		}
		dst, text = AppendByte(dst[:len(dst)-8+plain], text[plain]), text[plain+1:]
	}
	return dst, traits | traitsOf(seen)
}

func traitsOf(seen uint64) Traits {
	if seen&highBits != 0 {
		return NonASCII
	}
	return 0
}

// shortWord loads one to seven bytes.
func shortWord(text []byte) uint64 {
	n := len(text)
	if n >= 4 {
		return uint64(binary.LittleEndian.Uint32(text)) | uint64(binary.LittleEndian.Uint32(text[n-4:]))<<(8*(n-4)&63)
	}
	return uint64(text[0]) | uint64(text[n/2])<<(8*(n/2)&63) | uint64(text[n-1])<<(8*(n-1)&63)
}

// padding fills a word of fewer than eight bytes with some that need no escape.
func padding(size int) uint64 { return uint64(' '*ones) << (8 * size & 63) }

// markSpecial sets the high bit of the lowest byte of word that needs an escape,
// and is zero if none does. Borrows may mark higher bytes too.
func markSpecial(word uint64) uint64 {
	// Flipping bit 1 moves the quote to 0x20, next to the control characters.
	controlOrQuote := (word ^ 0x02*ones) - 0x21*ones
	backslash := (word ^ '\\'*ones) - ones
	return (controlOrQuote | backslash) &^ word & highBits
}

// escapes holds the letter that follows the backslash, or 0 for a plain byte.
var escapes = func() [256]byte {
	letters := [256]byte{'"': '"', '\\': '\\', '\b': 'b', '\f': 'f', '\n': 'n', '\r': 'r', '\t': 't'}
	for b := range ' ' {
		if letters[b] == 0 {
			letters[b] = 'u'
		}
	}
	return letters
}()

// AppendByte appends one byte of a string, escaped if JSON demands it.
func AppendByte(dst []byte, b byte) []byte {
	const hex = "0123456789abcdef"
	switch letter := escapes[b]; letter {
	case 0:
		return append(dst, b)
	case 'u':
		return append(dst, '\\', 'u', '0', '0', hex[b>>4], hex[b&0xF])
	default:
		return append(dst, '\\', letter)
	}
}

// hasAstral reports whether text has a byte from 0xF0, with which the characters beyond U+FFFF begin.
func hasAstral(text []byte) bool {
	var found uint64
	for ; len(text) >= 8; text = text[8:] {
		word := binary.LittleEndian.Uint64(text)
		found |= word & (word << 1) & (word << 2) & (word << 3)
	}
	return found&highBits != 0 || slices.ContainsFunc(text, func(b byte) bool { return b >= 0xF0 })
}
