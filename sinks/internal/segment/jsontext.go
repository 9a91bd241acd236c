package segment

import (
	"bytes"
	"encoding/binary"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// maxDepth keeps lines within the nesting that every version of jq reads.
const maxDepth = 100

// embeddable reports whether a message is JSON that can be embedded in a line
// unchanged. It is several times faster than json.Valid, and stricter: it also rejects
// white space other than spaces, broken UTF-8 and unpaired surrogates.
func embeddable(text []byte) bool {
	return skipValue(text, 0, maxDepth) == len(text) && utf8.Valid(text)
}

// The skip functions return the index after what starts at text[i], or invalid.
const invalid = -1

// at returns text[i], or 0 if i is out of range. Valid JSON never contains that byte.
func at(text []byte, i int) byte {
	if uint(i) < uint(len(text)) {
		return text[i]
	}
	return 0
}

func skipBlanks(text []byte, i int) int {
	for at(text, i) == ' ' {
		i++
	}
	return i
}

// skipValue also skips the spaces on both sides.
func skipValue(text []byte, i, depth int) int {
	i = skipBlanks(text, i)
	switch at(text, i) {
	case '"':
		i = skipString(text, i)
	case '{':
		i = skipMembers(text, i, depth, '}')
	case '[':
		i = skipMembers(text, i, depth, ']')
	case 't':
		i = skipWord(text, i, "true")
	case 'f':
		i = skipWord(text, i, "false")
	case 'n':
		i = skipWord(text, i, "null")
	default:
		i = skipNumber(text, i)
	}
	return skipBlanks(text, i)
}

func skipMembers(text []byte, i, depth int, closer byte) int {
	if depth == 0 {
		return invalid
	}
	i = skipBlanks(text, i+1)
	if at(text, i) == closer {
		return i + 1
	}
	for {
		if closer == '}' {
			i = skipBlanks(text, skipString(text, skipBlanks(text, i)))
			if at(text, i) != ':' {
				return invalid
			}
			i++
		}
		i = skipValue(text, i, depth-1)
		switch at(text, i) {
		case ',':
			i++
		case closer:
			return i + 1
		default:
			return invalid
		}
	}
}

func skipWord(text []byte, i int, word string) int {
	if end := i + len(word); end <= len(text) && string(text[i:end]) == word {
		return end
	}
	return invalid
}

func skipNumber(text []byte, i int) int {
	if at(text, i) == '-' {
		i++
	}
	if at(text, i) == '0' {
		i++
	} else {
		i = skipDigits(text, i)
	}
	if at(text, i) == '.' {
		i = skipDigits(text, i+1)
	}
	if at(text, i)|0x20 == 'e' {
		i++
		if at(text, i) == '+' || at(text, i) == '-' {
			i++
		}
		i = skipDigits(text, i)
	}
	return i
}

func skipDigits(text []byte, start int) int {
	i := start
	for at(text, i)-'0' < 10 {
		i++
	}
	if i == start {
		return invalid
	}
	return i
}

func skipString(text []byte, i int) int {
	if at(text, i) != '"' {
		return invalid
	}
	for i++; i != invalid; {
		for i+8 <= len(text) && isPlain(binary.LittleEndian.Uint64(text[i:])) {
			i += 8
		}
		c := at(text, i)
		for ; c >= ' ' && c != '"' && c != '\\'; c = at(text, i) {
			i++
		}
		if c == '"' {
			return i + 1
		}
		i = skipEscape(text, i)
	}
	return invalid
}

// isPlain reports whether none of eight bytes is a control character, a quote
// or a backslash.
func isPlain(word uint64) bool {
	const ones = 0x0101010101010101
	return ((word-ones*' ')|((word^ones*'"')-ones)|((word^ones*'\\')-ones))&^word&(ones*0x80) == 0
}

func skipEscape(text []byte, i int) int {
	if at(text, i) == '\\' && bytes.IndexByte([]byte(`"\/bfnrt`), at(text, i+1)) >= 0 {
		return i + 2
	}
	switch unit := codeUnit(text, i); {
	case unit == invalid:
	case !utf16.IsSurrogate(unit):
		return i + escapeSize
	case utf16.DecodeRune(unit, codeUnit(text, i+escapeSize)) != utf8.RuneError:
		return i + 2*escapeSize
	}
	return invalid
}

const escapeSize = len(`\u0000`)

// codeUnit reads the \uXXXX at text[i].
func codeUnit(text []byte, i int) rune {
	if i+escapeSize > len(text) || text[i] != '\\' || text[i+1] != 'u' {
		return invalid
	}
	unit, err := strconv.ParseUint(string(text[i+2:i+escapeSize]), 16, 16)
	if err != nil {
		return invalid
	}
	return rune(unit)
}

// appendName appends a JSON string from which unescapeName gets every byte back.
// Its only escapes are \u00XX, and \udcXX for a byte that is not UTF-8.
func appendName(dst []byte, name string) []byte {
	const digits = "0123456789abcdef"
	dst = append(dst, '"')
	done := 0
	for i, r := range name {
		var escape string
		if r < ' ' || r == '"' || r == '\\' {
			escape = `\u00`
		} else if r != utf8.RuneError {
			continue
		} else if _, size := utf8.DecodeRuneInString(name[i:]); size == 1 {
			escape = `\udc`
		} else {
			continue
		}
		dst = append(append(append(dst, name[done:i]...), escape...), digits[name[i]>>4], digits[name[i]&15])
		done = i + 1
	}
	return append(append(dst, name[done:]...), '"')
}

func unescapeName(text []byte) string {
	name := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		if unit := codeUnit(text, i); unit != invalid {
			name = append(name, byte(unit))
			i += escapeSize - 1
		} else {
			name = append(name, text[i])
		}
	}
	return string(name)
}
