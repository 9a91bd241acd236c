// Package condition evaluates the SQL of a row filter on a row's values.
//
// The answer depends on the row alone: no clock, collation, sql_mode or time zone affects
// it. So the stream, a snapshot and verify agree, whenever and wherever they evaluate it.
// Where a server would convert between different types, such as text and numbers, Bind
// fails instead. Once a condition is bound, every row that has its columns gets an answer.
package condition

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/pingcap/tidb/pkg/parser"
	"github.com/pingcap/tidb/pkg/parser/ast"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

const (
	maxSize  = 64 << 10
	maxDepth = 100
)

// A Condition is SQL that may follow WHERE. It is safe for concurrent use.
type Condition struct {
	root    ast.ExprNode
	columns []string
}

// Parse fails for text that is not a valid condition for any table.
func Parse(text string) (*Condition, error) {
	root, err := parse(text)
	if err != nil {
		return nil, err
	}
	c := &Condition{root: root}
	// Use NULL for each column, because it is compatible with every type.
	_, err = compile(root, func(name string) (node, error) {
		if !c.Reads(name) {
			c.columns = append(c.columns, name)
		}
		return node{kind: nullKind, eval: func(*Scratch) value { return null }}, nil
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

var (
	leadingWhere = regexp.MustCompile(`^(?i)where\s`)
	parserPlace  = regexp.MustCompile(`(?s)near "(.*)"`)
)

func parse(text string) (_ ast.ExprNode, err error) {
	text = leadingWhere.ReplaceAllString(strings.TrimSpace(text), "")
	switch {
	case text == "":
		return nil, errors.New("is missing: write a condition, such as status <> 'draft'")
	case len(text) > maxSize:
		return nil, fmt.Errorf("is longer than %d KiB", maxSize>>10)
	case !utf8.ValidString(text):
		return nil, errors.New("is not UTF-8")
	}
	defer func() {
		if recover() != nil { // the parser panics on a number of more than 81 digits
			err = errors.New("the SQL parser cannot read it: look for a very long number")
		}
	}()
	// DO takes expressions and no clause, so nothing else can hide in the text.
	statement, err := parser.New().ParseOneStmt("DO "+text, "utf8mb4", "utf8mb4_bin")
	if do, ok := statement.(*ast.DoStmt); ok && len(do.Exprs) == 1 {
		return do.Exprs[0], nil
	}
	place := parserPlace.FindStringSubmatch(fmt.Sprint(err))
	switch {
	case strings.ContainsRune(text, '\u00a0'):
		return nil, errors.New("has a syntax error, and a no-break space (U+00A0): type a plain space")
	case place == nil:
		return nil, errors.New("is not one SQL condition: join several with AND or OR")
	case place[1] == "":
		return nil, errors.New("ends too early: look for a missing operand or parenthesis")
	}
	return nil, fmt.Errorf("has a syntax error near %.40q: write text in 'single quotes', and a reserved word that names a column in `backticks`", place[1])
}

// Reads reports whether the condition names a column, in any letter case.
func (c *Condition) Reads(column string) bool {
	return slices.ContainsFunc(c.columns, func(name string) bool { return strings.EqualFold(name, column) })
}

// A Test is a Condition bound to a table's columns. It is safe for concurrent use.
type Test struct {
	root    node
	columns []change.Column
	reads   []int
}

// Bind fails if a column is missing, or if its type does not suit its use.
func (c *Condition) Bind(columns []change.Column) (_ *Test, err error) {
	t := &Test{columns: columns}
	t.root, err = compile(c.root, func(name string) (node, error) {
		i := slices.IndexFunc(columns, func(column change.Column) bool { return strings.EqualFold(column.Name, name) })
		if i < 0 {
			return node{}, fmt.Errorf("there is no column %.64q", name)
		}
		if !slices.Contains(t.reads, i) {
			t.reads = append(t.reads, i)
		}
		return columnNode(&columns[i], i), nil
	})
	if err != nil {
		return nil, err
	}
	return t, nil
}

// Matches reports whether WHERE would select a row. It fails only if the row lacks a
// column that the condition names.
func (t *Test) Matches(row []change.Value, s *Scratch) (bool, error) {
	for _, i := range t.reads {
		if row[i].State == change.Absent {
			return false, fmt.Errorf("the binlog omits column %s, which the table's row filter needs", t.columns[i].Name)
		}
	}
	s.row = row
	defer s.reset()
	return t.root.eval(s).isTrue(), nil
}

// Scratch is one goroutine's memory for evaluating. With it, Matches allocates nothing
// once it is warm. The zero value is ready for use.
type Scratch struct {
	row  []change.Value
	text []byte
	// fractions[:used] hold the current row's numbers.
	fractions []*fraction
	used      int
	temporary fraction
	// shared holds the operands of IN and BETWEEN.
	shared []value
}

// keptText is the most memory that a Scratch retains after a large row.
const keptText = 256 << 10

func (s *Scratch) reset() {
	clear(s.shared)
	s.row, s.text, s.used = nil, s.text[:0], 0
	if cap(s.text) > keptText {
		s.text = nil
	}
}

func (s *Scratch) newFraction() *fraction {
	if s.used == len(s.fractions) {
		s.fractions = append(s.fractions, new(fraction))
	}
	s.used++
	return s.fractions[s.used-1]
}
