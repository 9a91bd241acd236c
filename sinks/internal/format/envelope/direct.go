package envelope

import (
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/direct"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
)

// EncodeDirect implements direct.Encoder.
func (enc *encoder) EncodeDirect(e *change.Event, row direct.Row, out *change.Buffer) bool {
	t := enc.tables.Get(e.Table)
	if t.template == nil {
		return false
	}
	start := len(out.Bytes)
	dst, ok := row.AppendImages(appendOp(out.Bytes, e.Op), t.template)
	if !ok {
		return false
	}
	out.Bytes = append(enc.appendOrigin(dst, e, t, e.Seq), '}')
	t.key.AddMarked(out, e, t.template, start)
	return true
}

// newTemplate returns nil for a table whose keys do not repeat the row's text.
func newTemplate(fields []format.Field, key []int) *direct.Template {
	if slices.ContainsFunc(key, func(column int) bool { return fields[column].NullIfZero }) {
		return nil
	}
	labels := make([]string, len(fields))
	for i := range fields {
		labels[i] = fields[i].Label
	}
	t := direct.NewTemplate(labels, key)
	if t == nil {
		return nil
	}
	for i := range fields {
		t.Columns[i].Form = formOf(&fields[i])
	}
	t.AppendValue = func(dst []byte, column int, v *change.Value) ([]byte, bool) {
		return fields[column].AppendValue(dst, v), true
	}
	return t
}

func formOf(f *format.Field) direct.Form {
	switch {
	case f.Type <= change.BigInt:
		return direct.Integer
	case f.Type >= change.Decimal && f.Type <= change.Set && !f.NullIfZero:
		return direct.Text
	}
	return direct.Other
}
