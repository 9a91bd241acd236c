package condition

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/format"
	"github.com/pingcap/tidb/pkg/parser/mysql"
	"github.com/pingcap/tidb/pkg/parser/opcode"
	driver "github.com/pingcap/tidb/pkg/parser/test_driver"
)

// compiler turns a syntax tree into nodes. It keeps its first error, and from then on
// makes every expression NULL.
type compiler struct {
	column func(name string) (node, error)
	depth  int
	slots  int // of Scratch.shared
	steps  int // of all patterns
	err    error
}

func compile(root ast.ExprNode, column func(name string) (node, error)) (node, error) {
	c := &compiler{column: column}
	n := c.truthOf(root)
	return n, c.err
}

func (c *compiler) failf(format string, args ...any) node {
	if c.err == nil {
		c.err = fmt.Errorf(format, args...)
	}
	return constant(nullKind, null)
}

func (c *compiler) unsupported(e ast.ExprNode) node {
	var text strings.Builder
	if e.Restore(format.NewRestoreCtx(format.RestoreKeyWordUppercase|format.RestoreStringSingleQuotes|format.RestoreStringWithoutCharset, &text)) != nil {
		text.Reset()
	}
	return c.failf("%.60q is not supported: a condition may use columns, constants, comparisons, AND, OR, NOT, IN, BETWEEN, LIKE, REGEXP, "+
		"IS NULL, arithmetic, LOWER, UPPER and JSON paths", text.String())
}

func (c *compiler) expression(e ast.ExprNode) node {
	c.depth++
	defer func() { c.depth-- }()
	if c.err != nil || c.depth > maxDepth {
		return c.failf("it is nested more than %d deep", maxDepth)
	}
	switch e := e.(type) {
	case *driver.ValueExpr:
		return c.literal(e)
	case *ast.ColumnNameExpr:
		return c.columnNamed(e.Name)
	case *ast.ParenthesesExpr:
		return c.expression(e.Expr)
	case *ast.UnaryOperationExpr:
		return c.unary(e)
	case *ast.BinaryOperationExpr:
		return c.binary(e)
	case *ast.FuncCallExpr:
		return c.call(e)
	case *ast.BetweenExpr:
		return negateIf(e.Not, c.between(c.expression(e.Expr), c.expression(e.Left), c.expression(e.Right)))
	case *ast.PatternInExpr:
		if e.Sel == nil {
			return negateIf(e.Not, c.in(c.expression(e.Expr), e.List))
		}
	case *ast.PatternLikeOrIlikeExpr:
		if e.IsLike {
			return negateIf(e.Not, c.match(e.Expr, likeExpression(c.text(e.Pattern, "the pattern of LIKE"), e.Escape)))
		}
	case *ast.PatternRegexpExpr:
		return negateIf(e.Not, c.match(e.Expr, c.text(e.Pattern, "the pattern of REGEXP")))
	case *ast.IsNullExpr:
		operand := c.expression(e.Expr)
		return predicate(func(s *Scratch) value { return truth(operand.eval(s).null != e.Not) })
	case *ast.IsTruthExpr:
		operand, is := c.truthOf(e.Expr), value.isTrue
		if e.True == 0 {
			is = value.isFalse
		}
		return predicate(func(s *Scratch) value { return truth(is(operand.eval(s)) != e.Not) })
	}
	return c.unsupported(e)
}

func predicate(eval func(*Scratch) value) node {
	return node{kind: exactKind, eval: eval, boolean: true}
}

func (c *compiler) columnNamed(name *ast.ColumnName) node {
	if name.Table.O != "" {
		return c.failf("write column %.64q without its table", name.Name.O)
	}
	n, err := c.column(name.Name.O)
	if err != nil {
		return c.failf("%w", err)
	}
	return n
}

func (c *compiler) literal(e *driver.ValueExpr) node {
	if e.Type.GetFlag()&mysql.UnderScoreCharsetFlag != 0 {
		return c.failf("write constants without a character set: text is UTF-8, and X'00FF' is bytes")
	}
	switch v := e.GetValue().(type) {
	case nil:
		return constant(nullKind, null)
	case int64:
		n := constant(exactKind, value{exact: new(fraction).setInt(v)})
		n.boolean = e.Type.GetFlag()&mysql.IsBooleanFlag != 0
		return n
	case uint64:
		return constant(exactKind, value{exact: new(fraction).setUint(v)})
	case *driver.MyDecimal:
		return constant(exactKind, new(Scratch).decimal(v.ToString()))
	case float64:
		return constant(floatKind, value{float: v})
	case string:
		return constant(textKind, value{data: []byte(v)})
	case driver.BinaryLiteral:
		return constant(binaryKind, value{data: v})
	}
	return c.unsupported(e)
}

// text returns an argument that must be a constant.
func (c *compiler) text(e ast.ExprNode, what string) string {
	n := c.expression(e)
	if n.literal == nil || n.kind != textKind {
		c.failf("%s must be text in quotes", what)
		return ""
	}
	return string(n.literal.data)
}

// truthOf compiles an expression that must be true, false or NULL.
func (c *compiler) truthOf(e ast.ExprNode) node {
	n := c.expression(e)
	if n.kind > floatKind {
		return c.failf("%s is neither true nor false: compare it with a value, and do not quote the whole condition", n)
	}
	return n
}

func negateIf(negate bool, n node) node {
	if !negate {
		return n
	}
	n = derive(exactKind, n, func(_ *Scratch, v value) value { return truth(!v.isTrue()) })
	n.boolean = true
	return n
}

func (c *compiler) unary(e *ast.UnaryOperationExpr) node {
	switch e.Op {
	case opcode.Not, opcode.Not2:
		return negateIf(true, c.truthOf(e.V))
	case opcode.Plus:
		return c.number(c.expression(e.V))
	case opcode.Minus:
		return negative(c.number(c.expression(e.V)))
	}
	return c.unsupported(e)
}

func (c *compiler) binary(e *ast.BinaryOperationExpr) node {
	switch e.Op {
	case opcode.LogicAnd:
		return junction(c.chain(e), no, yes)
	case opcode.LogicOr:
		return junction(c.chain(e), yes, no)
	case opcode.LogicXor:
		return c.compare(opcode.NE, negateIf(true, c.truthOf(e.L)), negateIf(true, c.truthOf(e.R)))
	case opcode.EQ, opcode.NE, opcode.LT, opcode.LE, opcode.GT, opcode.GE, opcode.NullEQ:
		return c.compare(e.Op, c.expression(e.L), c.expression(e.R))
	case opcode.Plus, opcode.Minus, opcode.Mul, opcode.Div, opcode.IntDiv, opcode.Mod:
		return c.arithmetic(e.Op, c.number(c.expression(e.L)), c.number(c.expression(e.R)))
	}
	return c.unsupported(e)
}

// chain returns the terms of a AND b AND c, so that a long list does not count as deep nesting.
func (c *compiler) chain(e *ast.BinaryOperationExpr) (terms []node) {
	rest := []ast.ExprNode{e.R}
	for {
		left, ok := e.L.(*ast.BinaryOperationExpr)
		if !ok || left.Op != e.Op {
			break
		}
		e, rest = left, append(rest, left.R)
	}
	for _, term := range slices.Backward(append(rest, e.L)) {
		terms = append(terms, c.truthOf(term))
	}
	return terms
}

// junction returns decisive if any term has that value. Failing that, it returns NULL
// if any term is NULL.
func junction(terms []node, decisive, otherwise value) node {
	decides := decisive.isTrue()
	return predicate(func(s *Scratch) value {
		result := otherwise
		for i := range terms {
			if v := terms[i].eval(s); v.null {
				result = null
			} else if v.isTrue() == decides {
				return decisive
			}
		}
		return result
	})
}

var (
	clocks   = strings.Fields("now sysdate curdate curtime current_date current_time current_timestamp localtime localtimestamp utc_date utc_time utc_timestamp")
	errClock = errors.New("a condition cannot use the current time, because rows would stop matching without any change in the binlog: " +
		"write a fixed date")
)

func (c *compiler) call(e *ast.FuncCallExpr) node {
	switch name, count := e.FnName.L, len(e.Args); {
	case e.Schema.O != "":
	case (name == ast.Lower || name == ast.Lcase) && count == 1:
		return lower(c.textOf(e.Args[0], "LOWER"))
	case (name == ast.Upper || name == ast.Ucase) && count == 1:
		return upper(c.textOf(e.Args[0], "UPPER"))
	case name == ast.JSONExtract && count == 2:
		return c.extract(c.expression(e.Args[0]), c.text(e.Args[1], "a JSON path"))
	case name == ast.JSONUnquote && count == 1:
		return c.unquote(c.expression(e.Args[0]))
	case (name == ast.DateLiteral || name == ast.TimestampLiteral) && count == 1:
		return c.date(c.text(e.Args[0], "a date"))
	case name == ast.TimeLiteral && count == 1:
		return c.time(c.text(e.Args[0], "a time"))
	case slices.Contains(clocks, name):
		return c.failf("%w", errClock)
	}
	return c.unsupported(e)
}
