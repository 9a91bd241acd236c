// Package resultset reads the rows of a SELECT into exactly the values that package
// binlog produces for the same rows.
package resultset

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"strconv"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog"
	"github.com/millrace-cdc/millrace/pipeline/internal/charset"
)

// Expression returns what to select for a column.
func Expression(column *change.Column) string {
	name := "`" + strings.ReplaceAll(column.Name, "`", "``") + "`"
	switch column.Type {
	case change.Float, change.Double:
		return name + " * 1e0" // a FLOAT prints six digits, and (M,D) rounds
	case change.Enum, change.Set, change.Bit:
		return "CAST(" + name + " AS UNSIGNED)"
	}
	return name
}

// A Decoder reads rows in the text protocol's form: for each column a
// length-encoded string, or 0xFB for NULL. It allocates nothing once it is warm.
type Decoder struct {
	values  []change.Value
	scratch []byte
}

var errShort = errors.New("a row of the result set is truncated")

// Next reads the first of rows. The values are valid until the next call.
func (d *Decoder) Next(columns []change.Column, rows []byte) (values []change.Value, rest []byte, err error) {
	d.values, d.scratch = d.values[:0], d.scratch[:0]
	for i := range columns {
		var cell []byte
		if cell, rows, err = cut(rows); err != nil {
			return nil, nil, err
		}
		value := change.Value{State: change.Null}
		if cell != nil {
			var ok bool
			if value, ok = d.value(&columns[i], cell); !ok {
				return nil, nil, fmt.Errorf("SELECT returned a value for column %s that is not a valid %s", columns[i].Name, columns[i].Declared)
			}
		}
		d.values = append(d.values, value)
	}
	return d.values, rows, nil
}

// cut splits off one cell, which is nil for NULL.
func cut(rows []byte) (cell, rest []byte, err error) {
	if len(rows) == 0 {
		return nil, nil, errShort
	}
	size, rest := uint64(rows[0]), rows[1:]
	if size == 0xFB {
		return nil, rest, nil
	}
	if size > 0xFB {
		width := [...]int{2, 3, 8, 8}[size-0xFC]
		if len(rest) < width {
			return nil, nil, errShort
		}
		var wide [8]byte
		copy(wide[:], rest[:width])
		size, rest = binary.LittleEndian.Uint64(wide[:]), rest[width:]
	}
	if size > uint64(len(rest)) {
		return nil, nil, errShort
	}
	return rest[:size:size], rest[size:], nil
}

func (d *Decoder) value(column *change.Column, cell []byte) (v change.Value, ok bool) {
	v.State, ok = change.Present, true
	switch column.Type {
	case change.TinyInt, change.SmallInt, change.MediumInt, change.Int, change.BigInt, change.Year, change.Bit:
		v.Num, ok = integer(cell)
	case change.Float, change.Double:
		number, err := strconv.ParseFloat(string(cell), 64)
		v.Num, ok = math.Float64bits(number), err == nil
	case change.Decimal:
		for len(cell) > 1 && cell[0] == '0' && cell[1] != '.' { // ZEROFILL
			cell = cell[1:]
		}
		v.Data = cell
	case change.Enum:
		v.Num, ok = integer(cell)
		if v.Num > uint64(len(column.Labels)) {
			return v, false
		} else if v.Num > 0 {
			v.Data = d.labels(column.Labels[v.Num-1:], 1)
		}
	case change.Set:
		stored, isNumber := integer(cell)
		v.Num, ok = binlog.SetMembers(stored, len(column.Labels))
		if !ok || !isNumber {
			return v, false
		}
		v.Data = d.labels(column.Labels, v.Num)
	case change.Char, change.VarChar, change.Text:
		v.Data = d.text(cell)
	case change.JSON:
		v.Data = d.document(cell)
	default:
		v.Data = cell
	}
	return v, ok
}

var utf8mb4 = charset.Lookup("utf8mb4")

// text replaces invalid UTF-8. Servers send a utf8mb4 column as it is stored, and some send surrogates.
func (d *Decoder) text(cell []byte) []byte {
	if utf8mb4.IsUTF8(cell) {
		return cell
	}
	start := len(d.scratch)
	d.scratch = utf8mb4.AppendValue(d.scratch, cell)
	return d.scratch[start:]
}

// document escapes the line breaks that MySQL 5.7 leaves raw in the base64 of a binary
// scalar, which makes its output invalid JSON. No server prints one anywhere else.
func (d *Decoder) document(cell []byte) []byte {
	if !hasLineBreak(cell) {
		return cell
	}
	start := len(d.scratch)
	for _, b := range cell {
		if b == '\n' {
			d.scratch = append(d.scratch, `\n`...)
		} else {
			d.scratch = append(d.scratch, b)
		}
	}
	return d.scratch[start:]
}

func hasLineBreak(cell []byte) bool { return bytes.IndexByte(cell, '\n') >= 0 }

// labels joins the chosen labels as the server does, with no comma while all labels so far are empty.
func (d *Decoder) labels(labels []string, mask uint64) []byte {
	start := len(d.scratch)
	for ; mask != 0; mask &= mask - 1 {
		if len(d.scratch) > start {
			d.scratch = append(d.scratch, ',')
		}
		d.scratch = append(d.scratch, labels[bits.TrailingZeros64(mask)]...)
	}
	return d.scratch[start:]
}

// integer returns a negative number as two's complement.
func integer(text []byte) (number uint64, ok bool) {
	digits, negative := bytes.CutPrefix(text, []byte("-"))
	for _, digit := range digits {
		digit -= '0'
		if digit > 9 {
			return 0, false
		}
		number = number*10 + uint64(digit)
	}
	if negative {
		number = -number
	}
	return number, len(digits) > 0
}
