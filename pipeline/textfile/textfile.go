// Package textfile turns the bytes of a file that a person wrote into text.
package textfile

import (
	"bytes"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode drops a byte order mark, and converts from UTF-16 if the mark says so.
// Any other bytes stay as they are.
func Decode(data []byte) string { return decode(data, transform.Nop) }

// DecodeSettings is Decode for configuration files, which are documented to be read in
// UTF-16 with no mark too. They begin in ASCII, so one of the first two bytes is then zero.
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
	text, _, _ := transform.Bytes(unicode.BOMOverride(unmarked), data) // what is not UTF-16 becomes U+FFFD, and no error
	return string(text)
}
