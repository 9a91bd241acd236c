package connect

import (
	"unicode/utf16"
	"unicode/utf8"

	"github.com/millrace-cdc/millrace/pipeline/direct/jsontext"
)

// escapes holds the letter that follows a backslash, or 0 for a byte that needs no
// escape. The bytes from 0xF0 begin the characters beyond U+FFFF.
var escapes = func() (table [256]byte) {
	for c := range table {
		if c < ' ' || c >= 0xF0 {
			table[c] = 'u'
		}
	}
	for c, letter := range map[byte]byte{'"': '"', '\\': '\\', '\b': 'b', '\t': 't', '\n': 'n', '\f': 'f', '\r': 'r'} {
		table[c] = letter
	}
	return table
}()

// AppendString appends UTF-8 as Jackson writes a JSON string: with capitals in
// hexadecimal escapes, and with an escaped surrogate pair for an emoji.
func AppendString(dst, text []byte) []byte {
	dst = append(dst, '"')
	plain, traits := jsontext.AppendEscaped(dst, text)
	if !traits.DifferInJackson(text) {
		return append(plain, '"')
	}
	dst = plain[:len(dst)]
	done := 0
	for i := 0; i < len(text); {
		letter := escapes[text[i]]
		if letter == 0 {
			i++
			continue
		}
		dst = append(dst, text[done:i]...)
		r, size := utf8.DecodeRune(text[i:])
		switch {
		case letter != 'u':
			dst = append(dst, '\\', letter)
		case r > 0xFFFF:
			high, low := utf16.EncodeRune(r)
			dst = appendUnit(appendUnit(dst, high), low)
		default:
			dst = appendUnit(dst, r)
		}
		i += size
		done = i
	}
	return append(append(dst, text[done:]...), '"')
}

func appendUnit(dst []byte, r rune) []byte {
	const digits = "0123456789ABCDEF"
	return append(dst, '\\', 'u', digits[r>>12&15], digits[r>>8&15], digits[r>>4&15], digits[r&15])
}
