package format

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"strings"
	"unicode/utf8"
)

// AppendText appends text, which must be UTF-8, as a JSON string. It escapes
// only what JSON demands: quotes, backslashes and control characters.
func AppendText(dst, text []byte) []byte {
	dst = append(slices.Grow(dst, len(text)+2), '"')
	rest := text
	for len(rest) >= 8 {
		// Copy first and take back what was too much: that is cheaper than
		// finding the run's end and then copying the run.
		word := binary.LittleEndian.Uint64(rest)
		dst = binary.LittleEndian.AppendUint64(dst, word)
		marks := markSpecial(word)
		if marks == 0 {
			rest = rest[8:]
			continue
		}
		plain := bits.TrailingZeros64(marks) / 8
		dst = appendEscape(dst[:len(dst)-8+plain], rest[plain])
		rest = rest[plain+1:]
	}
	if len(text) >= 8 {
		// The last word overlaps bytes that, if it is plain, were copied as they are.
		if word := binary.LittleEndian.Uint64(text[len(text)-8:]); markSpecial(word) == 0 {
			return append(binary.LittleEndian.AppendUint64(dst[:len(dst)-8+len(rest)], word), '"')
		}
	}
	for _, b := range rest {
		if escapes[b] == 0 {
			dst = append(dst, b)
		} else {
			dst = appendEscape(dst, b)
		}
	}
	return append(dst, '"')
}

// AppendString is AppendText for names and statements, which may hold any
// bytes. What is not UTF-8 becomes U+FFFD.
func AppendString(dst []byte, s string) []byte {
	if !utf8.ValidString(s) {
		s = strings.ToValidUTF8(s, "\uFFFD")
	}
	return AppendText(dst, []byte(s))
}

// AppendStrings appends a JSON array of strings.
func AppendStrings(dst []byte, list []string) []byte {
	dst = append(dst, '[')
	for i, s := range list {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = AppendString(dst, s)
	}
	return append(dst, ']')
}

// AppendLatin1 appends a JSON string in which each byte of data is the code
// point of the same number.
func AppendLatin1(dst, data []byte) []byte {
	dst = append(slices.Grow(dst, len(data)+2), '"')
	for _, b := range data {
		switch {
		case b >= utf8.RuneSelf:
			dst = append(dst, 0xC0|b>>6, 0x80|b&0x3F)
		case escapes[b] == 0:
			dst = append(dst, b)
		default:
			dst = appendEscape(dst, b)
		}
	}
	return append(dst, '"')
}

// AppendCompact appends a JSON document without the space between its tokens.
func AppendCompact(dst, document []byte) []byte {
	from, quoted := 0, false
	for i := 0; i < len(document); i++ {
		switch b := document[i]; {
		case b == '\\':
			i++
		case b == '"':
			quoted = !quoted
		case b <= ' ' && !quoted:
			dst, from = append(dst, document[from:i]...), i+1
		}
	}
	return append(dst, document[from:]...)
}

// Label returns what precedes a member's value in an object: ,"name":
//
// Every member starts with a comma, so that any may be left out. CloseObject
// turns the first comma into the opening brace.
func Label(name string) string {
	return string(append(AppendString([]byte{','}, name), ':'))
}

// CloseObject makes an object of the labelled members in dst[start:].
func CloseObject(dst []byte, start int) []byte {
	if len(dst) == start {
		return append(dst, "{}"...)
	}
	dst[start] = '{'
	return append(dst, '}')
}

// markSpecial sets the high bit of the lowest byte of word that needs an escape,
// and is zero if none does. Borrows may mark higher bytes too.
func markSpecial(word uint64) uint64 {
	const ones = 0x0101010101010101
	control := word - ' '*ones
	quote := (word ^ '"'*ones) - ones
	backslash := (word ^ '\\'*ones) - ones
	return (control | quote | backslash) &^ word & (0x80 * ones)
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

func appendEscape(dst []byte, b byte) []byte {
	const hex = "0123456789abcdef"
	if letter := escapes[b]; letter != 'u' {
		return append(dst, '\\', letter)
	}
	return append(dst, '\\', 'u', '0', '0', hex[b>>4], hex[b&0xF])
}
