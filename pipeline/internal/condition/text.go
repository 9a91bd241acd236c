package condition

import (
	"errors"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/pingcap/tidb/pkg/parser/ast"
)

func (c *compiler) textOf(e ast.ExprNode, function string) node {
	n := c.expression(e)
	if n.kind != textKind && n.kind != nullKind {
		return c.failf("%s takes text, not %s", function, n)
	}
	return n
}

func lower(n node) node { return mapRunes(n, unicode.ToLower) }
func upper(n node) node { return mapRunes(n, unicode.ToUpper) }

func mapRunes(n node, to func(rune) rune) node {
	return derive(n.kind, n, func(s *Scratch, v value) value {
		start := len(s.text)
		for rest := v.data; len(rest) > 0; {
			r, size := utf8.DecodeRune(rest)
			s.text, rest = utf8.AppendRune(s.text, to(r)), rest[size:]
		}
		return value{data: s.text[start:]}
	})
}

// maxSteps bounds the instructions in all of a condition's compiled patterns. a{1000} alone has a
// thousand.
const maxSteps = 2 * maxSize

// match looks for a regular expression in text, or in a date or time as SELECT prints it.
// That takes linear time, whatever the pattern.
func (c *compiler) match(e ast.ExprNode, expression string) node {
	n := c.expression(e)
	if n.kind != nullKind && n.kind != textKind && n.kind != dateKind && n.kind != timeKind {
		return c.failf("LIKE and REGEXP take text, not %s", n)
	}
	parsed, err := syntax.Parse(expression, syntax.Perl)
	if invalid, ok := errors.AsType[*syntax.Error](err); ok {
		return c.failf("the pattern is not valid RE2 syntax: %s in %.40q", invalid.Code, invalid.Expr)
	}
	program, err := syntax.Compile(parsed.Simplify())
	if err != nil {
		return c.failf("%w", err)
	}
	c.steps += len(program.Inst)
	if c.steps > maxSteps {
		return c.failf("its patterns are too large once repetitions are expanded: use + or * instead of a large {n}")
	}
	pattern := regexp.MustCompile(expression)
	n = derive(exactKind, n, func(_ *Scratch, v value) value { return truth(pattern.Match(v.data)) })
	n.boolean = true
	return n
}

// likeExpression translates the pattern of LIKE. An escape of 0 is none.
func likeExpression(pattern string, escape byte) string {
	var expression strings.Builder
	escaped := false
	for i, r := range pattern {
		switch {
		case escaped:
			expression.WriteString(regexp.QuoteMeta(string(r)))
			escaped = false
		case r == rune(escape) && escape != 0 && i+1 < len(pattern):
			escaped = true
		case r == '%':
			expression.WriteString(".*")
		case r == '_':
			expression.WriteByte('.')
		default:
			expression.WriteString(regexp.QuoteMeta(string(r)))
		}
	}
	return `(?s)^` + expression.String() + `$`
}
