// Package textfile turns the bytes of a file that a person wrote into text.
//
// Deprecated: Exported only for Millrace's own packages.
package textfile

import (
	"bytes"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode drops a byte order mark, and converts from UTF-16 if the mark says so. Any
// other bytes are unchanged.
func Decode(data []byte) string { return decode(data, transform.Nop) }

// DecodeSettings is Decode for configuration files, which are documented to also work in
// UTF-16 without a byte order mark. They begin with ASCII, so one of the first two bytes is
// then zero.
func DecodeSettings(data []byte) string {
	switch bytes.IndexByte(data, 0) {
	case 0:
		return decode(data, unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder())
	case 1:
		return decode(data, unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder())
	}
	return Decode(data)
}

func decode(data []byte, unmarked transform.Transformer) string {
	text, _, _ := transform.Bytes(unicode.BOMOverride(unmarked), data) // invalid UTF-16 becomes U+FFFD, without an error
	return string(text)
}
