package schema

import (
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/charset"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema/ddl"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema/lex"
)

// setLabels makes f an ENUM or SET. The server converts a quoted label to the
// column's character set, takes a hexadecimal one to be in it, and cuts trailing spaces.
func (e *editor) setLabels(f *field, c *ddl.Column, set string) {
	if f.Type, f.Charset = change.Enum, set; c.Type == "set" {
		f.Type = change.Set
	}
	if set == binary {
		f.Charset = ""
	}
	for i, token := range c.Labels {
		label := token.Text
		if token.Kind == lex.Bytes {
			label = fromBytes(f.Charset, label)
		} else if e.connection != nil {
			label = narrow(e.connection.Name, label)
		}
		if set != binary {
			label = strings.TrimRight(narrow(set, label), " ")
		}
		if e.printed && token.Kind == lex.String && strings.Contains(label, "?") && (set == binary || holdsAllUnicode(set)) {
			f.doubtful = append(f.doubtful, i)
		}
		f.Labels = append(f.Labels, strings.Clone(label))
	}
	f.declareLabels()
}

func (e *editor) convertLabels(f *field) {
	if f.Charset == "" {
		return
	}
	labels := make([]string, len(f.Labels))
	for i, label := range f.Labels {
		labels[i] = narrow(e.convertTo, label)
	}
	if f.Labels, f.Charset = labels, e.convertTo; e.convertTo == binary {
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
	if set == "" {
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

func holdsAllUnicode(set string) bool {
	return set == "utf8mb4" || set == "utf16" || set == "utf16le" || set == "utf32" || set == "gb18030"
}

// narrow replaces with '?' what a character set cannot hold.
func narrow(set, text string) string {
	if set == "" || set == binary || holdsAllUnicode(set) {
		return text
	}
	return strings.Map(func(r rune) rune {
		if r < utf8.RuneSelf || r <= 0xFFFF && (set == "utf8mb3" || set == "ucs2" || repertoire(set)[r] != "") {
			return r
		}
		return '?'
	}, text)
}

var repertoires sync.Map

// repertoire maps the characters above ASCII of a legacy character set to their bytes.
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
	for lead := 0x80; lead <= 0xFF; lead++ {
		try(byte(lead))
		for trail := 0x40; trail <= 0xFF && set.MaxBytes > 1; trail++ {
			if try(byte(lead), byte(trail)); set.MaxBytes > 2 {
				try(0x8F, byte(lead), byte(trail))
			}
		}
	}
	repertoires.Store(name, codes)
	return codes
}
