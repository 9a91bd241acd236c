package condition

import (
	"strconv"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// kind is the type of a node. It says which field of a value is set.
type kind uint8

const (
	nullKind   kind = iota // none: the value is always NULL
	exactKind              // exact: integers, decimals and truth values
	floatKind              // float
	dateKind               // micros, in the order of the calendar
	timeKind               // micros
	textKind               // data, in UTF-8
	binaryKind             // data
	jsonKind               // data, a valid JSON text
)

var kindNames = [...]string{"NULL", "a number", "a number", "a date", "a time", "text", "bytes", "JSON"}

// value is a node's result for one row. It borrows from the row and from the Scratch.
type value struct {
	null   bool
	exact  *fraction
	float  float64
	micros int64
	data   []byte
}

var null, yes, no = value{null: true}, value{exact: new(fraction).setInt(1)}, value{exact: new(fraction).setInt(0)}

func truth(holds bool) value {
	if holds {
		return yes
	}
	return no
}

// These two require a number. Both are false for NULL.
func (v value) isTrue() bool  { return v.exact != nil && v.exact.num.Sign() != 0 || v.float != 0 }
func (v value) isFalse() bool { return !v.null && !v.isTrue() }

// node is a compiled expression.
type node struct {
	kind kind
	eval func(*Scratch) value
	// name is the column's name, for errors.
	name string
	// literal is set for a constant, which may take the type of what it is compared with.
	literal *value
	// boolean marks TRUE and FALSE, which JSON distinguishes from 1 and 0.
	boolean bool
	// unquoted marks the text of a JSON value, which may stand for a number.
	unquoted bool
}

func (n node) String() string {
	if n.name != "" {
		return "column " + n.name + " (" + kindNames[n.kind] + ")"
	}
	return kindNames[n.kind]
}

func constant(k kind, v value) node {
	return node{kind: k, literal: &v, eval: func(*Scratch) value { return v }}
}

// derive returns a function of one operand that is NULL where the operand is.
func derive(k kind, operand node, f func(*Scratch, value) value) node {
	if operand.literal != nil && !operand.literal.null {
		return constant(k, f(new(Scratch), *operand.literal))
	}
	return node{kind: k, eval: func(s *Scratch) value {
		if v := operand.eval(s); !v.null {
			return f(s, v)
		}
		return null
	}}
}

func columnNode(column *change.Column, index int) node {
	k, read := readerOf(column)
	return node{kind: k, name: column.Name, eval: func(s *Scratch) value {
		if v := &s.row[index]; v.State == change.Present {
			return read(s, v)
		}
		return null
	}}
}

func readerOf(column *change.Column) (kind, func(*Scratch, *change.Value) value) {
	data := func(_ *Scratch, v *change.Value) value { return value{data: v.Data} }
	switch column.Type {
	case change.TinyInt, change.SmallInt, change.MediumInt, change.Int, change.BigInt, change.Year, change.Bit:
		if column.Unsigned || column.Type == change.Bit {
			return exactKind, func(s *Scratch, v *change.Value) value { return value{exact: s.newFraction().setUint(v.Num)} }
		}
		return exactKind, func(s *Scratch, v *change.Value) value { return value{exact: s.newFraction().setInt(int64(v.Num))} }
	case change.Decimal:
		return exactKind, func(s *Scratch, v *change.Value) value { return s.decimal(v.Data) }
	case change.Float, change.Double:
		if column.Length == 0 {
			return floatKind, func(_ *Scratch, v *change.Value) value { return value{float: v.Float()} }
		}
		// A server compares FLOAT(M,D) by the digits that it prints.
		return exactKind, func(s *Scratch, v *change.Value) value {
			start := len(s.text)
			s.text = strconv.AppendFloat(s.text, v.Float(), 'f', column.Scale, 64)
			return s.decimal(s.text[start:])
		}
	case change.Date, change.DateTime, change.Timestamp:
		return dateKind, func(_ *Scratch, v *change.Value) value { return value{micros: dateMicros(v.Data), data: v.Data} }
	case change.Time:
		return timeKind, func(_ *Scratch, v *change.Value) value { return value{micros: timeMicros(v.Data), data: v.Data} }
	case change.Char, change.VarChar, change.Text, change.Enum, change.Set, change.UUID, change.Inet4, change.Inet6:
		return textKind, data
	case change.JSON:
		return jsonKind, data
	}
	return binaryKind, data
}
