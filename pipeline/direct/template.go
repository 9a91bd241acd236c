package direct

import (
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/direct/jsontext"
)

// A Template says how a format writes one table's rows. It is not safe for concurrent use.
type Template struct {
	// Columns is parallel to the table's.
	Columns []Column
	// AppendValue is the format's general way to write a value that is Present. A Row calls
	// it whenever it has no fast path. It may decline the row.
	AppendValue func(dst []byte, column int, v *change.Value) (_ []byte, ok bool)
	// Jackson is true if the format escapes control characters and those beyond U+FFFF as Jackson does.
	Jackson bool

	// Plan is where a Row keeps what it has compiled from the template.
	Plan any

	key []span // in key order
}

// span is the location of a key field in the message, without its comma.
type span struct{ start, end int }

// Column is how one column is written.
type Column struct {
	label []byte // with a capacity of at least labelStore
	key   int16  // the column's place in the key, or -1
	Form  Form
	// Required declines a row in which the column is NULL.
	Required bool
}

// A Form promises what Template.AppendValue makes of a column's ordinary values,
// so that a Row can write those itself.
type Form uint8

// Values of Form. Invalid dates are not ordinary values.
const (
	Other           Form = iota
	Integer              // its digits
	Text                 // a string of Value.Data
	CompactDocument      // a string of a JSON document without the space between its tokens
	Unscaled             // a string of the base64 of a decimal's digits, as Java's BigInteger stores them
	Zoned                // a string of a time in RFC 3339, ending in Z
	Days                 // since 1970
	Millis               // since 1970
	Micros               // since 1970
)

// labelStore is how many bytes are written at once for any label up to that length.
const labelStore = 32

// NewTemplate returns a template whose columns have the given labels and the Form
// Other. A label is a comma, a quoted name and a colon. It returns nil if key
// names a column twice, as a route may.
func NewTemplate(labels []string, key []int) *Template {
	if len(slices.Compact(slices.Sorted(slices.Values(key)))) < len(key) {
		return nil
	}
	t := &Template{Columns: make([]Column, len(labels)), key: make([]span, len(key))}
	size := labelStore
	for _, label := range labels {
		size += len(label)
	}
	text := make([]byte, 0, size)
	for i, label := range labels {
		text = append(text, label...)
		t.Columns[i] = Column{label: text[len(text)-len(label):], key: int16(slices.Index(key, i))}
	}
	return t
}

// AppendLabel appends what precedes the column's value. Stores of 16 bytes need no call.
func (c *Column) AppendLabel(dst []byte) []byte {
	at := len(dst)
	if len(c.label) > labelStore || cap(dst)-at < labelStore {
		return append(dst, c.label...)
	}
	to, from := (*[labelStore]byte)(dst[at:at+labelStore]), (*[labelStore]byte)(c.label[:labelStore])
	*(*[16]byte)(to[:16]) = [16]byte(from[:16])
	*(*[16]byte)(to[16:]) = [16]byte(from[16:])
	return dst[:at+len(c.label)]
}

// InKey reports whether the column is part of the key.
func (c *Column) InKey() bool { return c.key >= 0 }

// MarkKey records the location of a key column's label and value in the message.
func (t *Template) MarkKey(c *Column, start, end int) { t.key[c.key] = span{start + len(","), end} }

// AppendKey appends the key's members, each after a comma. It copies them from
// earlier in dst, where AppendImages has marked them.
func (t *Template) AppendKey(dst []byte) []byte {
	for _, member := range t.key {
		dst = append(append(dst, ','), dst[member.start:member.end]...)
	}
	return dst
}

// AppendText appends text as a string, unless the format would escape it differently.
// The text is known to be UTF-8 only if it is ASCII.
func (t *Template) AppendText(dst, text []byte) (_ []byte, ascii, ok bool) {
	dst, traits := jsontext.AppendEscaped(append(dst, '"'), text)
	return append(dst, '"'), traits&jsontext.NonASCII == 0, !t.Jackson || !traits.DifferInJackson(text)
}
