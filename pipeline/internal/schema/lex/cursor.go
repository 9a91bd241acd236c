package lex

import (
	"fmt"
	"slices"
	"strings"
)

// MaxDepth is how deep brackets may nest.
const MaxDepth = 1000

// Cursor walks a statement's tokens with any amount of look-ahead, scanning no
// further than it is asked to see. After its first error it sees only End, so a
// caller's loops finish by themselves and it checks Err once.
type Cursor struct {
	scanner Scanner
	ahead   []Token
	err     error
}

// NewCursor returns a Cursor at the start of text.
func NewCursor(d Dialect, text string) *Cursor { return &Cursor{scanner: NewScanner(d, text)} }

// Err returns the first error.
func (c *Cursor) Err() error {
	if err := c.scanner.Err(); err != nil {
		return err
	}
	return c.err
}

// Fail records an error, unless there already is one.
func (c *Cursor) Fail(format string, args ...any) {
	if c.err == nil {
		c.err = fmt.Errorf(format, args...)
	}
}

// Resume forgets the error, and continues from where it occurred.
func (c *Cursor) Resume() { c.err = nil }

// Unexpected fails at the next token. It does not quote literals, which may be secret.
func (c *Cursor) Unexpected() {
	switch token := c.Peek(0); token.Kind {
	case End:
		c.Fail("it ends too soon")
	case String, Bytes:
		c.Fail("unexpected literal")
	default:
		c.Fail("unexpected %.64q", token.Text)
	}
}

// Peek returns the token that is n past the next.
func (c *Cursor) Peek(n int) Token {
	if c.err != nil {
		return Token{}
	}
	for len(c.ahead) <= n {
		token := c.scanner.Next()
		if token.Is(";") {
			token = Token{}
			c.scanner.Seek(len(c.scanner.text))
		}
		c.ahead = append(c.ahead, token)
	}
	return c.ahead[n]
}

// Next consumes a token.
func (c *Cursor) Next() Token {
	token := c.Peek(0)
	if token.Kind != End {
		c.ahead = slices.Delete(c.ahead, 0, 1)
	}
	return token
}

// Done reports whether the statement has ended.
func (c *Cursor) Done() bool { return c.Peek(0).Kind == End }

// At reports whether any of the phrases, each of upper-case words or symbols separated
// by spaces, comes next.
func (c *Cursor) At(phrases ...string) bool { return c.match(phrases) > 0 }

// Take consumes the first of the phrases that comes next, if any does.
func (c *Cursor) Take(phrases ...string) bool {
	n := c.match(phrases)
	c.ahead = slices.Delete(c.ahead, 0, n)
	return n > 0
}

// Expect is Take that fails where Take returns false.
func (c *Cursor) Expect(phrases ...string) {
	if !c.Take(phrases...) {
		c.Unexpected()
	}
}

func (c *Cursor) match(phrases []string) int {
	first := c.Peek(0)
	if first.Kind != Word && first.Kind != Symbol {
		return 0
	}
	for _, phrase := range phrases {
		if phrase[0]|0x20 != first.Text[0]|0x20 {
			continue
		}
		for n := 0; ; n++ {
			word, rest, more := strings.Cut(phrase, " ")
			if !c.Peek(n).Is(word) {
				break
			}
			phrase = rest
			if !more {
				return n + 1
			}
		}
	}
	return 0
}

// Name consumes an identifier. Without sql_quote_show_create a server prints names such
// as 1e3 and 0x1 bare, although it would not parse them as names.
func (c *Cursor) Name() string {
	if token := c.Peek(0); (token.Kind == Number || token.Kind == Bytes) && isDigit(c.scanner.text[token.start]) {
		c.scanner.at, c.scanner.start, c.scanner.afterName = token.start, token.start, true
		c.ahead = append(c.ahead[:0], c.scanner.word(true))
	}
	if token := c.Peek(0); !token.IsName() || token.Text == "" {
		c.Unexpected()
	}
	return strings.Clone(c.Next().Text)
}

// Skip consumes a token, or a whole bracketed group if one starts here.
func (c *Cursor) Skip() {
	for depth := 0; ; {
		switch token := c.Next(); {
		case token.Kind == End:
			c.Unexpected()
			return
		case token.Is("("):
			depth++
			if depth > MaxDepth {
				c.Fail("brackets nest more than %d deep", MaxDepth)
			}
		case token.Is(")"):
			depth--
		}
		if depth <= 0 {
			return
		}
	}
}

// AtClauseEnd reports whether an item of a list ends here.
func (c *Cursor) AtClauseEnd() bool { return c.Done() || c.At(",", ")") }

// SkipClause consumes the rest of an item of a list.
func (c *Cursor) SkipClause() {
	for !c.AtClauseEnd() {
		c.Skip()
	}
}
