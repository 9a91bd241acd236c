// Package charset converts text in the character sets of MySQL and MariaDB to UTF-8,
// and names the character set of each collation.
//
// Every code converts as in the server's CONVERT(x USING utf8mb4), which turns a code
// that has no character into '?'. The servers agree on all of that. They differ on what
// cannot become UTF-8, and here the result is always valid:
//
//   - A byte that starts no code becomes '?', as on MariaDB. MySQL gives NULL or
//     an error, or drops it if it ends a string of eucjpms.
//   - A surrogate in ucs2, utf32, utf8mb3 or utf8mb4 becomes U+FFFD. MySQL 5.7
//     and MariaDB give three bytes that are not UTF-8; later MySQL refuses it.
//
// The files tables.txt, collations.txt and testdata/digests.txt are recorded from
// servers of each supported version (root, no password; newest MySQL first):
//
//	go test ./pipeline/internal/charset -update -servers HOST:PORT,HOST:PORT,...
//
// Without -update, that command checks the package against those servers.
package charset

import (
	"slices"
	"strings"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/traditionalchinese"
)

// Charset is a character set. There is one for each name, so pointers can be
// compared. It is safe for concurrent use, and allocates only on its first use.
type Charset struct {
	Name     string // as MySQL 8 spells it
	MaxBytes int    // of one character

	codec codec
}

type codec interface {
	isUTF8(src []byte) bool
	// appendWhole stops before an incomplete last code, and returns that code as cut.
	appendWhole(dst, src []byte) (_, cut []byte)
}

// unknown is what the servers put where they have no character.
const unknown = '?'

// IsUTF8 reports whether src needs no conversion: if so, AppendUTF8 would copy it.
func (c *Charset) IsUTF8(src []byte) bool { return c.codec.isUTF8(src) }

// AppendUTF8 appends src, converted, to dst.
func (c *Charset) AppendUTF8(dst, src []byte) []byte {
	for dst, src = c.codec.appendWhole(dst, src); len(src) > 0; {
		dst, src = c.codec.appendWhole(append(dst, unknown), src[1:])
	}
	return dst
}

// AppendValue is AppendUTF8 for a column's value. MySQL can cut the last
// character in two when ALTER TABLE shortens a TEXT, and leaves that one out
// when it converts the value for SELECT.
func (c *Charset) AppendValue(dst, src []byte) []byte {
	dst, _ = c.codec.appendWhole(dst, src)
	return dst
}

var (
	shiftJISCodes = []string{"00-7F,A1-DF", "81-9F,E0-FC 40-7E,80-FC"}
	eucJPCodes    = []string{"00-7F", "A1-FE A1-FE", "8E A1-DF", "8F A1-FE A1-FE"}
)

// all is sorted by name.
var all = []*Charset{
	eightBit("armscii8", nil),
	eightBit("ascii", nil),
	tabular("big5", traditionalchinese.Big5, "00-7F", "A1-F9 40-7E,A1-FE"),
	{"binary", 1, utf8Codec{supplementary: true}}, // CONVERT takes its bytes for utf8mb4
	eightBit("cp1250", charmap.Windows1250),
	eightBit("cp1251", charmap.Windows1251),
	eightBit("cp1256", charmap.Windows1256),
	eightBit("cp1257", charmap.Windows1257),
	eightBit("cp850", charmap.CodePage850),
	eightBit("cp852", charmap.CodePage852),
	eightBit("cp866", charmap.CodePage866),
	tabular("cp932", japanese.ShiftJIS, shiftJISCodes...),
	eightBit("dec8", charmap.ISO8859_1),
	tabular("eucjpms", japanese.EUCJP, eucJPCodes...),
	tabular("euckr", korean.EUCKR, "00-7F", "81-FE 41-5A,61-7A,81-FE"),
	tabular("gb18030", simplifiedchinese.GB18030, "00-7F", "81-FE 40-7E,80-FE", "81-FE 30-39 81-FE 30-39"),
	tabular("gb2312", simplifiedchinese.GBK, "00-7F", "A1-F7 A1-FE"),
	tabular("gbk", simplifiedchinese.GBK, "00-7F", "81-FE 40-7E,80-FE"),
	eightBit("geostd8", nil),
	eightBit("greek", charmap.ISO8859_7),
	eightBit("hebrew", charmap.ISO8859_8),
	eightBit("hp8", nil),
	eightBit("keybcs2", charmap.CodePage437),
	eightBit("koi8r", charmap.KOI8R),
	eightBit("koi8u", charmap.KOI8U),
	eightBit("latin1", charmap.Windows1252),
	eightBit("latin2", charmap.ISO8859_2),
	eightBit("latin5", charmap.ISO8859_9),
	eightBit("latin7", charmap.ISO8859_13),
	eightBit("macce", nil),
	eightBit("macroman", charmap.Macintosh),
	tabular("sjis", japanese.ShiftJIS, shiftJISCodes...),
	eightBit("swe7", nil),
	eightBit("tis620", charmap.Windows874),
	{"ucs2", 2, wideCodec(decodeUCS2)},
	tabular("ujis", japanese.EUCJP, eucJPCodes...),
	{"utf16", 4, wideCodec(decodeUTF16BE)},
	{"utf16le", 4, wideCodec(decodeUTF16LE)},
	{"utf32", 4, wideCodec(decodeUTF32)},
	{"utf8mb3", 3, utf8Codec{}},
	{"utf8mb4", 4, utf8Codec{supplementary: true}},
}

// All lists the character sets in order of name.
func All() []*Charset { return slices.Clone(all) }

// Lookup finds a character set by its name in any letter case, or returns nil.
// "utf8" is utf8mb3.
func Lookup(name string) *Charset {
	if strings.EqualFold(name, "utf8") {
		name = "utf8mb3"
	}
	for _, c := range all {
		if len(c.Name) == len(name) && strings.EqualFold(c.Name, name) {
			return c
		}
	}
	return nil
}
