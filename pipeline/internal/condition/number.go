package condition

import (
	"bytes"
	"math"
	"math/big"
	"regexp"
	"strconv"

	"github.com/pingcap/tidb/pkg/parser/opcode"
)

// fraction is an exact number, with den > 0. It is not reduced, which big.Rat would
// do at every step, with allocations. The size of a condition bounds its digits.
type fraction struct{ num, den big.Int }

func (f *fraction) setInt(n int64) *fraction {
	f.num.SetInt64(n)
	f.den.SetInt64(1)
	return f
}

func (f *fraction) setUint(n uint64) *fraction {
	f.num.SetUint64(n)
	f.den.SetInt64(1)
	return f
}

// decimal reads digits with an optional sign and point, such as -12.30.
func (s *Scratch) decimal(text []byte) value {
	digits, negative := bytes.CutPrefix(text, []byte("-"))
	whole, part, _ := bytes.Cut(digits, []byte("."))
	f := s.newFraction().setInt(0)
	s.appendDigits(&f.num, whole, nil)
	s.appendDigits(&f.num, part, &f.den)
	if negative {
		f.num.Neg(&f.num)
	}
	return value{exact: f}
}

// appendDigits appends decimal digits to n. If scale is set, it multiplies scale by ten for each digit.
func (s *Scratch) appendDigits(n *big.Int, digits []byte, scale *big.Int) {
	const wordDigits = 9
	word := &s.temporary.num
	for len(digits) > 0 {
		count, number, power := min(len(digits), wordDigits), int64(0), int64(1)
		for _, digit := range digits[:count] {
			number, power = number*10+int64(digit-'0'), power*10
		}
		n.Mul(n, word.SetInt64(power))
		if scale != nil {
			scale.Mul(scale, word)
		}
		n.Add(n, word.SetInt64(number))
		digits = digits[count:]
	}
}

// cross stores, as t's two parts, the numerators of f and g over the product of their denominators.
func (f *fraction) cross(g, t *fraction) (x, y *big.Int) {
	return t.num.Mul(&f.num, &g.den), t.den.Mul(&g.num, &f.den)
}

func (f *fraction) compare(g, temporary *fraction) int {
	if f.den.Cmp(&g.den) == 0 {
		return f.num.Cmp(&g.num)
	}
	x, y := f.cross(g, temporary)
	return x.Cmp(y)
}

// toFloat returns the DOUBLE that is nearest to a number.
func (v value) toFloat() float64 {
	const mantissaBits = 53
	f := v.exact
	switch {
	case f == nil:
		return v.float
	case f.num.IsInt64() && (f.den.BitLen() == 1 || max(f.num.BitLen(), f.den.BitLen()) <= mantissaBits):
		return float64(f.num.Int64()) / float64(f.den.Int64())
	}
	nearest, _ := new(big.Rat).SetFrac(&f.num, &f.den).Float64()
	return nearest
}

var plainNumber = regexp.MustCompile(`^-?\d{1,65}(\.\d{1,30})?$`)

// number returns n as a number, if it is one or stands for one.
func (c *compiler) number(n node) node {
	switch {
	case n.kind <= floatKind:
		n.boolean = false
		return n
	case n.unquoted:
		return derive(floatKind, n, func(_ *Scratch, v value) value { return value{float: leadingFloat(v.data)} })
	case n.literal == nil:
	case n.kind == textKind && plainNumber.Match(n.literal.data):
		return constant(exactKind, new(Scratch).decimal(n.literal.data))
	case n.kind == binaryKind && len(n.literal.data) <= 8:
		return constant(exactKind, value{exact: new(fraction).setUint(new(big.Int).SetBytes(n.literal.data).Uint64())})
	default:
		return c.failf("%.40q is used as a number, but is not one", n.literal.data)
	}
	return c.failf("%s is used as a number", n)
}

// leadingFloat converts text to a number as a server does: it reads the numeric prefix, or returns 0.
func leadingFloat(text []byte) float64 {
	text = bytes.TrimLeft(text, " \t")
	end := 0
	take := func(allowed string, most int) (count int) {
		for ; count < most && end < len(text) && bytes.IndexByte([]byte(allowed), text[end]) >= 0; count++ {
			end++
		}
		return count
	}
	const digits = "0123456789"
	take("+-", 1)
	take(digits, len(text))
	take(".", 1)
	take(digits, len(text))
	number := text[:end]
	if take("eE", 1) > 0 {
		take("+-", 1)
		if take(digits, len(text)) > 0 {
			number = text[:end]
		}
	}
	if !bytes.ContainsAny(number, digits) {
		return 0
	}
	f, _ := strconv.ParseFloat(string(number), 64) // 0 for a lone exponent, and infinite on overflow
	return min(max(f, -math.MaxFloat64), math.MaxFloat64)
}

func negative(n node) node {
	return derive(n.kind, n, func(s *Scratch, v value) value {
		if v.exact == nil {
			return value{float: -v.float}
		}
		f := s.newFraction()
		f.num.Neg(&v.exact.num)
		f.den.Set(&v.exact.den)
		return value{exact: f}
	})
}

// arithmetic is exact unless an operand is a FLOAT or DOUBLE. A division by zero is NULL.
func (c *compiler) arithmetic(op opcode.Op, left, right node) node {
	k := max(left.kind, right.kind)
	if k == floatKind && op == opcode.IntDiv {
		return c.failf("DIV takes integers and decimals: use / on other numbers")
	}
	return node{kind: k, eval: func(s *Scratch) value {
		switch a, b := left.eval(s), right.eval(s); {
		case a.null || b.null:
			return null
		case k == floatKind:
			return calculateFloat(op, a.toFloat(), b.toFloat())
		default:
			return s.calculate(op, a.exact, b.exact)
		}
	}}
}

func (s *Scratch) calculate(op opcode.Op, a, b *fraction) value {
	f := s.newFraction()
	f.den.Mul(&a.den, &b.den)
	switch x, y := a.cross(b, &s.temporary); {
	case op == opcode.Plus:
		f.num.Add(x, y)
	case op == opcode.Minus:
		f.num.Sub(x, y)
	case op == opcode.Mul:
		f.num.Mul(&a.num, &b.num)
	case y.Sign() == 0:
		return null
	case op == opcode.Mod:
		s.newFraction().num.QuoRem(x, y, &f.num)
	case op == opcode.IntDiv:
		f.num.QuoRem(x, y, &f.den)
		f.den.SetInt64(1)
	default:
		f.num.Set(x)
		f.den.Abs(y)
		if y.Sign() < 0 {
			f.num.Neg(x)
		}
	}
	return value{exact: f}
}

func calculateFloat(op opcode.Op, a, b float64) value {
	var f float64
	switch {
	case op == opcode.Plus:
		f = a + b
	case op == opcode.Minus:
		f = a - b
	case op == opcode.Mul:
		f = a * b
	case b == 0:
		return null
	case op == opcode.Mod:
		f = math.Mod(a, b)
	default:
		f = a / b
	}
	if math.IsNaN(f) {
		return null
	}
	return value{float: f}
}
