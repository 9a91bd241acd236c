package condition

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/opcode"
)

// An order compares two values that are not NULL.
type order func(s *Scratch, a, b value) int

func orderOf(a, b kind) order {
	switch {
	case a == exactKind && b == exactKind:
		return func(s *Scratch, a, b value) int { return a.exact.compare(b.exact, &s.temporary) }
	case a <= floatKind:
		return func(_ *Scratch, a, b value) int { return cmp.Compare(a.toFloat(), b.toFloat()) }
	case a <= timeKind:
		return func(_ *Scratch, a, b value) int { return cmp.Compare(a.micros, b.micros) }
	}
	return func(_ *Scratch, a, b value) int { return bytes.Compare(a.data, b.data) }
}

func (k kind) isNumber() bool { return k == exactKind || k == floatKind }

// convert returns n with the type of the other operand, if that conversion is allowed.
func (c *compiler) convert(n node, to kind) node {
	isString := n.literal != nil && (n.kind == textKind || n.kind == binaryKind)
	switch {
	case to.isNumber() && (isString || n.unquoted):
		return c.number(n)
	case !isString || n.kind != textKind:
	case to == dateKind:
		return c.date(string(n.literal.data))
	case to == timeKind:
		return c.time(string(n.literal.data))
	case to == binaryKind:
		return constant(binaryKind, *n.literal)
	}
	return n
}

// comparison is two operands that have been made comparable.
type comparison struct {
	left, right node
	order       order
}

func (c *compiler) comparison(left, right node) comparison {
	switch {
	case left.kind == nullKind || right.kind == nullKind:
		return comparison{left, right, nil} // the nil order is never called
	case left.kind == jsonKind:
		return comparison{left, right, c.jsonOrder(right)}
	case right.kind == jsonKind:
		reverse := c.jsonOrder(left)
		return comparison{left, right, func(s *Scratch, a, b value) int { return -reverse(s, b, a) }}
	}
	a := c.convert(left, right.kind)
	b := c.convert(right, a.kind)
	if a.kind != b.kind && (!a.kind.isNumber() || !b.kind.isNumber()) {
		c.failf("%s cannot be compared with %s: write text, dates and ENUM labels in quotes", left, right)
	}
	return comparison{a, b, orderOf(a.kind, b.kind)}
}

// outcomes has each operator's answer for less, equal and greater.
var outcomes = map[opcode.Op][3]bool{
	opcode.LT: {true, false, false}, opcode.EQ: {false, true, false}, opcode.GT: {false, false, true},
	opcode.GE: {false, true, true}, opcode.NE: {true, false, true}, opcode.LE: {true, true, false},
	opcode.NullEQ: {false, true, false},
}

func (c *compiler) compare(op opcode.Op, left, right node) node {
	x, outcome := c.comparison(left, right), outcomes[op]
	return predicate(func(s *Scratch) value {
		switch a, b := x.left.eval(s), x.right.eval(s); {
		case !a.null && !b.null:
			return truth(outcome[x.order(s, a, b)+1])
		case op == opcode.NullEQ:
			return truth(a.null == b.null)
		}
		return null
	})
}

// share compiles an operand that is compared several times. Evaluating it for each
// comparison would take exponential time where those nest.
func (c *compiler) share(operand node, use func(shared node) node) node {
	if operand.kind == jsonKind {
		return c.failf("IN and BETWEEN do not accept JSON: use ->> instead of ->")
	}
	if operand.literal != nil {
		return use(operand)
	}
	slot, shared := c.slots, operand
	c.slots++
	shared.eval = func(s *Scratch) value { return s.shared[slot] }
	body := use(shared)
	return predicate(func(s *Scratch) value {
		v := operand.eval(s)
		for len(s.shared) <= slot {
			s.shared = append(s.shared, value{})
		}
		s.shared[slot] = v
		return body.eval(s)
	})
}

func (c *compiler) between(operand, low, high node) node {
	return c.share(operand, func(operand node) node {
		return junction([]node{c.compare(opcode.GE, operand, low), c.compare(opcode.LE, operand, high)}, no, yes)
	})
}

// in uses a search for the constants of the operand's own kind, and compares the rest one by one.
func (c *compiler) in(operand node, list []ast.ExprNode) node {
	return c.share(operand, func(operand node) node {
		var sorted []value
		var terms []node
		for _, e := range list {
			item := c.convert(c.expression(e), operand.kind)
			if item.literal != nil && !item.literal.null && item.kind == operand.kind {
				sorted = append(sorted, *item.literal)
			} else {
				terms = append(terms, c.compare(opcode.EQ, operand, item))
			}
		}
		order, scratch := orderOf(operand.kind, operand.kind), new(Scratch)
		slices.SortFunc(sorted, func(a, b value) int { return order(scratch, a, b) })
		search := derive(exactKind, operand, func(s *Scratch, v value) value {
			_, found := slices.BinarySearchFunc(sorted, v, func(a, b value) int { return order(s, a, b) })
			return truth(found)
		})
		return junction(append(terms, search), yes, no)
	})
}
