package binlog

import (
	"github.com/millrace-cdc/millrace/pipeline/direct"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog/scalar"
)

// A plan combines a Layout with a format's template. For each column of a row image, it
// has the action that writes the stored value into the message.
type plan struct {
	layout *Layout
	steps  []planStep // parallel to the layout's fields
}

type planStep struct {
	action  action
	inKey   bool
	prefix  uint8 // prefix and size are copied from field, to avoid loading it
	size    int32
	decimal scalar.SmallDecimal
	field   *field
	column  *direct.Column // nil if the column is not wanted
}

// An action writes a column's ordinary values. It leaves any other to viaValue.
type action uint8

const (
	viaValue action = iota // Decoder.convert, then the template's AppendValue
	writeSigned
	writeUnsigned
	writeText
	writeChar
	writeLabel
	writeDocument
	writeDecimal
	writeUnscaled
	writeDate
	writeDays
	writeDateTime
	writeMillis
	writeMicros
	writeTimestamp
	writeZoned
)

type pairing struct {
	conversion conversion
	form       direct.Form
}

var actions = map[pairing]action{
	{asSigned, direct.Integer}:       writeSigned,
	{asUnsigned, direct.Integer}:     writeUnsigned,
	{asText, direct.Text}:            writeText,
	{asChar, direct.Text}:            writeChar,
	{asEnum, direct.Text}:            writeLabel,
	{asJSON, direct.Text}:            writeDocument,
	{asJSON, direct.CompactDocument}: writeDocument,
	{asDecimal, direct.Text}:         writeDecimal,
	{asDecimal, direct.Unscaled}:     writeUnscaled,
	{asDate, direct.Text}:            writeDate,
	{asDate, direct.Days}:            writeDays,
	{asDateTime, direct.Text}:        writeDateTime,
	{asDateTime, direct.Millis}:      writeMillis,
	{asDateTime, direct.Micros}:      writeMicros,
	{asTimestamp, direct.Text}:       writeTimestamp,
	{asTimestamp, direct.Zoned}:      writeZoned,
}

// planFor returns the plan cached in t. It recompiles the plan if that is for another layout.
func (l *Layout) planFor(t *direct.Template) *plan {
	if p, ok := t.Plan.(*plan); ok && p.layout == l {
		return p
	}
	p := &plan{layout: l, steps: make([]planStep, len(l.fields))}
	for i := range l.fields {
		f, s := &l.fields[i], &p.steps[i]
		s.field, s.prefix, s.size = f, f.prefix, int32(f.size)
		if f.conversion == skip {
			continue
		}
		s.column = &t.Columns[f.output]
		s.inKey = s.column.InKey()
		if !f.compressed && (f.charset == nil || f.charset.IsUTF8(allASCII)) {
			s.action = actions[pairing{f.conversion, s.column.Form}]
		}
		if f.conversion == asDecimal {
			var small bool
			if s.decimal, small = scalar.NewSmallDecimal(f.length, f.scale); !small {
				s.action = viaValue
			}
		}
	}
	t.Plan = p
	return p
}

var allASCII = func() (text []byte) {
	for b := range byte(0x80) {
		text = append(text, b)
	}
	return text
}()
