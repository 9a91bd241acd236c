package jsontext

import (
	"bytes"
	"encoding/hex"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// This file reads JSON that is known to be valid, without allocating.

// A Container is an object or an array, with no space around it. Any other value has no members.
type Container []byte

// Member is an object's member or an array's item, as raw JSON text.
type Member struct {
	Name  []byte // in its quotes, or nil for an item
	Value []byte
	// Offset is where Value starts in the Container.
	Offset int
}

// Members yields the members in their order.
func (c Container) Members(yield func(Member) bool) {
	if len(c) == 0 || c[0] != '{' && c[0] != '[' {
		return
	}
	for at := skipSpace(c, 1); at < len(c)-1; {
		var name []byte
		if c[0] == '{' {
			end := skipValue(c, at)
			name, at = c[at:end], skipSpace(c, skipSpace(c, end)+len(":"))
		}
		end := skipValue(c, at)
		if !yield(Member{name, c[at:end], at}) {
			return
		}
		at = skipSpace(c, skipSpace(c, end)+len(","))
	}
}

func skipSpace(text []byte, at int) int {
	for at < len(text) && text[at] <= ' ' {
		at++
	}
	return at
}

// skipValue returns the end of the value that starts at the given place.
func skipValue(text []byte, at int) int {
	for depth := 0; at < len(text); at++ {
		switch c := text[at]; {
		case c == '"':
			for at++; text[at] != '"'; at++ {
				if text[at] == '\\' {
					at++
				}
			}
			if depth == 0 {
				return at + 1
			}
		case c == '{' || c == '[':
			depth++
		case depth == 0 && (c == ',' || c == '}' || c == ']' || c <= ' '):
			return at
		case c == '}' || c == ']':
			depth--
			if depth == 0 {
				return at + 1
			}
		}
	}
	return at
}

// AppendUnquoted appends the text of a string. A lone surrogate becomes U+FFFD.
func AppendUnquoted(dst, quoted []byte) []byte {
	const letters, meanings = `"\/bfnrt`, "\"\\/\b\f\n\r\t"
	rest := quoted[1 : len(quoted)-1]
	for {
		plain, escape, found := bytes.Cut(rest, []byte(`\`))
		dst = append(dst, plain...)
		switch {
		case !found:
			return dst
		case escape[0] != 'u':
			dst, rest = append(dst, meanings[strings.IndexByte(letters, escape[0])]), escape[1:]
			continue
		}
		var r rune
		r, rest = cutUnit(escape[1:])
		if utf16.IsSurrogate(r) && bytes.HasPrefix(rest, []byte(`\u`)) {
			if low, after := cutUnit(rest[2:]); utf16.DecodeRune(r, low) != utf8.RuneError {
				r, rest = utf16.DecodeRune(r, low), after
			}
		}
		dst = utf8.AppendRune(dst, r)
	}
}

// cutUnit reads four hexadecimal digits.
func cutUnit(text []byte) (unit rune, rest []byte) {
	var code [2]byte
	_, _ = hex.Decode(code[:], text[:4]) // they are valid
	return rune(code[0])<<8 | rune(code[1]), text[4:]
}
