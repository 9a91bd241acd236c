package maxwell

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
)

// keyColumn is a column whose Label is all that precedes its value in a key.
type keyColumn struct {
	column
	index int
}

// planKey lays out one of the two kinds of key:
//
//	{"database":"shop","table":"orders","pk.id":7,"pk.line":1}
//	["shop","orders",[{"id":7},{"line":1}]]
//
// A shard name comes before the first column, in the same form but without "pk.".
func (t *table) planKey(definition *change.Table, array bool, shard string) {
	for n, i := range definition.Key {
		c := keyColumn{t.columns[i], i}
		c.NullIfZero = false // or different rows would share a key
		switch name := strings.ToLower(definition.Columns[i].Name); {
		case !array:
			c.Label = format.Label("pk." + name)
		case n == 0:
			c.Label = "{" + format.Label(name)[1:]
		default:
			c.Label = "},{" + format.Label(name)[1:]
		}
		t.key = append(t.key, c)
	}
	if shard != "" && len(t.key) > 0 {
		member := string(format.AppendString([]byte(format.Label(format.ShardMember)), shard))
		if array {
			member = "{" + member[1:] + "},"
		}
		t.key[0].Label = member + t.key[0].Label
	}
	if !array {
		t.keyStart, t.keyEnd, t.randomKey = t.names, []byte("}"), len(t.key) == 0
		return
	}
	t.keyStart = format.AppendString(append(format.AppendString([]byte("["), definition.Database), ','), definition.Name)
	t.keyStart, t.keyEnd = append(t.keyStart, ",["...), []byte("}]]")
	if len(t.key) == 0 {
		t.keyEnd = []byte("]]")
	}
}

func (t *table) appendKey(dst []byte, row *format.Row) []byte {
	start := len(dst)
	dst = append(dst, t.keyStart...)
	for i := range t.key {
		c := &t.key[i]
		dst = c.appendValue(append(dst, c.Label...), row.Value(c.index))
	}
	if t.randomKey {
		dst = append(appendUUID(append(dst, `,"_uuid":"`...)), '"')
	}
	return escapeAsJackson(append(dst, t.keyEnd...), start)
}

// IsKeyless reports whether key is one that this format gives to a row of a table
// with no key.
func IsKeyless(key []byte) bool {
	return bytes.HasPrefix(key, []byte(`{"database":`)) && bytes.Contains(key, []byte(`,"_uuid":"`)) || bytes.HasSuffix(key, []byte(`",[]]`))
}

// escapeAsJackson rewrites the JSON in dst[start:] as Maxwell's library does, because
// compaction compares keys byte for byte. Jackson's hexadecimal digits are capitals,
// and it escapes the characters that take two UTF-16 units.
func escapeAsJackson(dst []byte, start int) []byte {
	for i := start; i < len(dst); i++ {
		switch {
		case dst[i] == '\\':
			i++
			if dst[i] == 'u' && dst[i+4] >= 'a' { // only \u00XX below \u0020 occurs
				dst[i+4] -= 'a' - 'A'
			}
		case dst[i] >= 0xF0:
			r, size := utf8.DecodeRune(dst[i:])
			high, low := utf16.EncodeRune(r)
			var space [12]byte
			dst = slices.Replace(dst, i, i+size, appendUnit(appendUnit(space[:0], high), low)...)
			i += len(space) - 1
		}
	}
	return dst
}

func appendUnit(dst []byte, unit rune) []byte {
	const digits = "0123456789ABCDEF"
	return append(dst, '\\', 'u', digits[unit>>12&0xF], digits[unit>>8&0xF], digits[unit>>4&0xF], digits[unit&0xF])
}

// appendUUID appends a random UUID, which only has to differ from the others.
func appendUUID(dst []byte) []byte {
	var id [16]byte
	binary.LittleEndian.PutUint64(id[:], rand.Uint64())
	binary.LittleEndian.PutUint64(id[8:], rand.Uint64())
	id[6], id[8] = id[6]&0x0F|0x40, id[8]&0x3F|0x80
	dst = hex.AppendEncode(dst, id[:4])
	for _, group := range [...][]byte{id[4:6], id[6:8], id[8:10], id[10:]} {
		dst = hex.AppendEncode(append(dst, '-'), group)
	}
	return dst
}
