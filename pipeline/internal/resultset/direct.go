package resultset

import (
	"unicode/utf8"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/direct"
	"github.com/millrace-cdc/millrace/pipeline/direct/jsontext"
)

// A Row is the first of some rows, as a direct.Row that has only an after image.
type Row struct {
	columns []change.Column
	rows    []byte
	// size is the row's size, once AppendImages has read it.
	size int

	decoder Decoder
	// value is passed to the template by pointer. It is a field to avoid an allocation.
	value change.Value
}

// Reset makes r the first of rows.
func (r *Row) Reset(columns []change.Column, rows []byte) {
	r.columns, r.rows, r.size, r.value = columns, rows, 0, change.Value{}
}

// Size returns the bytes of the row if AppendImages has validated it, or else 0.
func (r *Row) Size() int { return r.size }

// AppendImages implements direct.Row.
func (r *Row) AppendImages(dst []byte, t *direct.Template) (_ []byte, ok bool) {
	dst = append(dst, "null"+direct.Between...)
	object, rest := len(dst), r.rows
	r.decoder.scratch = r.decoder.scratch[:0]
	for i := range r.columns {
		cell, next, err := cut(rest)
		if err != nil {
			return nil, false
		}
		column, member := &t.Columns[i], len(dst)
		dst, rest = column.AppendLabel(dst), next
		if cell == nil {
			dst, ok = append(dst, "null"...), !column.Required
		} else {
			dst, ok = r.appendCell(dst, cell, i, t)
		}
		if !ok {
			return nil, false
		}
		if column.InKey() {
			t.MarkKey(column, member, len(dst))
		}
	}
	r.size = len(r.rows) - len(rest)
	return jsontext.CloseObject(dst, object), true
}

func (r *Row) appendCell(dst, cell []byte, i int, t *direct.Template) (_ []byte, ok bool) {
	column := &r.columns[i]
	switch t.Columns[i].Form {
	case direct.Integer:
		if isPlainNumber(cell) {
			return append(dst, cell...), true
		}
	case direct.Text:
		// ENUM and SET are selected as numbers, and a DECIMAL may have ZEROFILL.
		if column.Type == change.Enum || column.Type == change.Set || column.Type == change.Decimal {
			break
		}
		if column.Type == change.JSON && hasLineBreak(cell) {
			break
		}
		if out, ascii, ok := t.AppendText(dst, cell); ok && (ascii || utf8.Valid(cell)) {
			return out, true
		}
	}
	if r.value, ok = r.decoder.value(column, cell); !ok {
		return nil, false
	}
	return t.AppendValue(dst, i, &r.value)
}

// isPlainNumber reports whether text is a positive int64 with no leading zeros.
func isPlainNumber(text []byte) bool {
	for _, digit := range text {
		if digit-'0' > 9 {
			return false
		}
	}
	return len(text) > 0 && len(text) <= 18 && text[0] != '0'
}
