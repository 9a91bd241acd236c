package format

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/millrace-cdc/millrace/pipeline/direct/jsontext"
)

// AppendText appends text, which must be UTF-8, as a JSON string. It escapes
// only what JSON demands: quotes, backslashes and control characters.
func AppendText(dst, text []byte) []byte {
	dst, _ = jsontext.AppendEscaped(append(dst, '"'), text)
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
		if b >= utf8.RuneSelf {
			dst = append(dst, 0xC0|b>>6, 0x80|b&0x3F)
		} else {
			dst = jsontext.AppendByte(dst, b)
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
// Every member starts with a comma, so that any may be left out. jsontext.CloseObject
// turns the first comma into the opening brace.
func Label(name string) string {
	return string(append(AppendString([]byte{','}, name), ':'))
}
