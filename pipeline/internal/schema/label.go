package schema

import (
	"cmp"
	"errors"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/charset"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema/ddl"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema/lex"
)

// setLabels makes f an ENUM or SET. The server converts a quoted label to the column's
// character set, assumes that a hexadecimal one is already in it, and trims trailing
// spaces.
func (e *editor) setLabels(f *field, c *ddl.Column, set string) error {
	f.Type, f.Charset = change.Enum, set
	if c.Type == "set" {
		f.Type = change.Set
	}
	if set == binary {
		f.Charset = ""
	} else if e.charsetOmitted && c.Charset == "" {
		set = "utf8mb4" // the printed labels fit the real character set, which may hold more
	}
	for i, token := range c.Labels {
		if token.Kind == lex.String && e.takesAsBytes(set) && strings.ContainsFunc(token.Text, isNotASCII) {
			return errors.New("it has a label that is not ASCII, and is binary to only some of the client, the connection and the column")
		}
		token = e.received(token)
		label := token.Text
		if token.Kind == lex.Bytes {
			label = fromBytes(f.Charset, label)
		} else if e.client != nil && e.client.Name == "utf8mb3" { // which treats an emoji as four invalid bytes
			label = withBadBytes(label)
		}
		if token.Kind == lex.String && e.connection != nil {
			label = narrow(e.connection.Name, label)
		}
		// MariaDB does not log the old_mode under which utf8 means utf8mb4.
		mayHoldMore := e.MariaDB && set == "utf8mb3" && narrow(set, label) != label
		if set != binary {
			label = strings.TrimRight(narrow(set, label), " ")
		}
		if mayHoldMore || e.printed && token.Kind == lex.String && strings.Contains(label, "?") && (set == binary || holdsAllUnicode(set)) {
			f.doubtful = append(f.doubtful, i)
		}
		f.Labels = append(f.Labels, strings.Clone(label))
	}
	f.declareLabels()
	return nil
}

func isNotASCII(r rune) bool { return r >= utf8.RuneSelf }

// takesAsBytes reports whether a string reaches a column through a step that
// reads its bytes in a character set other than the one that they were scanned in.
func (s *session) takesAsBytes(set string) bool {
	if s.connection == nil || s.connection.Name == binary || strings.HasPrefix(s.connection.Name, "utf8") {
		return false
	}
	return set == binary || s.client != nil && s.client.Name == binary
}

// received returns a literal as the server interprets it for a text column. The server
// does not convert strings on a binary connection, which mydumper's files use.
func (s *session) received(literal lex.Token) lex.Token {
	if literal.Raw != "" && s.connection != nil && s.connection.Name == binary {
		return lex.Token{Kind: lex.Bytes, Text: literal.Raw}
	}
	return literal
}

// withBadBytes puts a '?' for each byte of a character that utf8mb3 lacks.
func withBadBytes(text string) string {
	var result []rune
	for _, r := range text {
		if r > 0xFFFF {
			result, r = append(result, '?', '?', '?'), '?'
		}
		result = append(result, r)
	}
	return string(result)
}

// convertLabels applies CONVERT TO, which does not convert labels: every server
// keeps their bytes and reads them in the new character set.
func (e *editor) convertLabels(f *field) {
	if f.Charset == "" {
		return
	}
	labels := make([]string, len(f.Labels))
	for i, label := range f.Labels {
		labels[i] = fromBytes(e.convertTo, toBytes(f.Charset, label))
	}
	f.Labels, f.Charset = labels, e.convertTo
	if e.convertTo == binary {
		f.Charset = ""
	}
	f.declareLabels()
}

var labelEscaper = strings.NewReplacer("'", "''", `\`, `\\`, "\n", `\n`, "\r", `\r`, "\x00", `\0`)

func (f *field) declareLabels() {
	quoted := make([]string, len(f.Labels))
	for i, label := range f.Labels {
		quoted[i] = "'" + labelEscaper.Replace(narrow("utf8mb3", label)) + "'"
	}
	f.Declared = f.Type.String() + "(" + strings.Join(quoted, ",") + ")"
}

// fromBytes reads bytes as text of a character set, padded in front to whole code units.
func fromBytes(set, bytes string) string {
	if set == "" || set == binary {
		return lex.ToUTF8(nil, bytes)
	}
	unit := 1
	switch set {
	case "ucs2", "utf16", "utf16le":
		unit = 2
	case "utf32":
		unit = 4
	}
	return lex.ToUTF8(charset.Lookup(set), strings.Repeat("\x00", (unit-len(bytes)%unit)%unit)+bytes)
}

// toBytes writes text in a character set that can hold it.
func toBytes(set, text string) string {
	var encoded string
	switch set {
	case "utf8mb3", "utf8mb4":
		return text
	case "ucs2", "utf16":
		encoded, _ = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewEncoder().String(text)
	case "utf16le":
		encoded, _ = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(text)
	case "utf32":
		encoded, _ = utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM).NewEncoder().String(text)
	default:
		var codes strings.Builder
		for _, r := range text {
			if isASCIIIn(set, r) {
				codes.WriteRune(r)
			} else {
				codes.WriteString(cmp.Or(repertoire(set)[r], "?"))
			}
		}
		return codes.String()
	}
	return encoded
}

func holdsAllUnicode(set string) bool {
	return set == "utf8mb4" || set == "utf16" || set == "utf16le" || set == "utf32" || set == "gb18030"
}

// narrow replaces with '?' what a character set cannot hold.
func narrow(set, text string) string {
	if set == "" || set == binary || holdsAllUnicode(set) {
		return text
	}
	return strings.Map(func(r rune) rune {
		if isASCIIIn(set, r) || r <= 0xFFFF && (set == "utf8mb3" || set == "ucs2" || repertoire(set)[r] != "") {
			return r
		}
		return '?'
	}, text)
}

// isASCIIIn avoids the repertoire lookup for most labels. Only swe7 replaces some ASCII
// characters with letters.
func isASCIIIn(set string, r rune) bool { return r < utf8.RuneSelf && set != "swe7" }

var repertoires sync.Map

// repertoire maps the characters of a legacy character set to their bytes.
func repertoire(name string) map[rune]string {
	if known, ok := repertoires.Load(name); ok {
		return known.(map[rune]string)
	}
	set, codes := charset.Lookup(name), map[rune]string{}
	if set == nil {
		return nil
	}
	var text []byte
	try := func(code ...byte) {
		text = set.AppendUTF8(text[:0], code)
		if r, size := utf8.DecodeRune(text); size == len(text) && codes[r] == "" {
			codes[r] = string(code)
		}
	}
	for lead := range 0x100 {
		try(byte(lead))
		for trail := 0x40; trail <= 0xFF && lead >= 0x80 && set.MaxBytes > 1; trail++ {
			try(byte(lead), byte(trail))
			if set.MaxBytes > 2 {
				try(0x8F, byte(lead), byte(trail))
			}
		}
	}
	repertoires.Store(name, codes)
	return codes
}
