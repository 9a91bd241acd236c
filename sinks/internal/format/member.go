package format

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/millrace-cdc/millrace/pipeline/direct/jsontext"
)

// Member is a part of a valid JSON text: the whole, an object's member, or an
// array's item. The zero Member is absent, and has no members.
type Member struct {
	Name  []byte
	Value []byte // the raw JSON text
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
	value := bytes.TrimSpace(text)
	return Member{Value: value, Offset: bytes.IndexByte(text, value[0])}, nil
}

// Members yields an object's members or an array's items.
func (m Member) Members(yield func(Member) bool) {
	for member := range jsontext.Container(m.Value).Members {
		if !yield(Member{Unquote(member.Name), member.Value, m.Offset + member.Offset}) {
			return
		}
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
	return jsontext.AppendUnquoted(nil, value)
}
