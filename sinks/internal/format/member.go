package format

import (
	"bytes"
	"encoding/json"
	"errors"
)

// Member is a part of a valid JSON text: the whole, an object's member, or an
// array's item. The zero Member is absent, and has no members.
type Member struct {
	Name  []byte
	Value []byte // as it is spelled
	// Offset is where Value starts in the whole text.
	Offset int
}

// ErrForeign means that a key or a message is not of the format that reads it.
var ErrForeign = errors.New("it is not in the sink's format")

// Parse checks a JSON text, whose parts can then be found without copying.
func Parse(text []byte) (Member, error) {
	if !json.Valid(text) {
		return Member{}, ErrForeign
	}
	start := skipSpace(text, 0)
	return Member{Value: text[start:skipValue(text, start)], Offset: start}, nil
}

// Members yields an object's members or an array's items.
func (m Member) Members(yield func(Member) bool) {
	text := m.Value
	if len(text) == 0 || text[0] != '{' && text[0] != '[' {
		return
	}
	for at := skipSpace(text, 1); at < len(text)-1; {
		var name []byte
		if text[0] == '{' {
			end := skipValue(text, at)
			name, at = Unquote(text[at:end]), skipSpace(text, skipSpace(text, end)+len(":"))
		}
		end := skipValue(text, at)
		if !yield(Member{name, text[at:end], m.Offset + at}) {
			return
		}
		at = skipSpace(text, skipSpace(text, end)+len(","))
	}
}

// Get returns the member of that name, or an array's first item for "".
func (m Member) Get(name string) Member {
	for member := range m.Members {
		if string(member.Name) == name {
			return member
		}
	}
	return Member{}
}

// IsNull reports whether the member is null or absent.
func (m Member) IsNull() bool { return m.Value == nil || string(m.Value) == "null" }

// Text returns a string's text, or "" for any other value.
func (m Member) Text() string {
	if len(m.Value) == 0 || m.Value[0] != '"' {
		return ""
	}
	return string(Unquote(m.Value))
}

// Unquote returns the text of a valid JSON string, and any other value as it is.
func Unquote(value []byte) []byte {
	if len(value) < 2 || value[0] != '"' {
		return value
	}
	if bytes.IndexByte(value, '\\') < 0 {
		return value[1 : len(value)-1]
	}
	var text string
	_ = json.Unmarshal(value, &text) // it is valid
	return []byte(text)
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
			if depth--; depth == 0 {
				return at + 1
			}
		}
	}
	return at
}
