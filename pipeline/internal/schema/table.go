package schema

import (
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema/ddl"
)

// Table is a table's definition. It never changes once a Tracker has it.
type Table struct {
	// Columns are those of the table's TABLE_MAP events, in their order.
	Columns []change.Column `json:"columns"`
	// Internal is nil, or marks the columns that the server adds and never
	// shows. They follow all others.
	Internal []bool `json:"internal,omitempty"`
	// Key and KeyIsPrimary are as in change.Table. Key never holds RowEnd.
	Key          []int `json:"key,omitempty"`
	KeyIsPrimary bool  `json:"primary,omitempty"`
	// RowEnd is the column that closes a system-versioned row, or -1.
	RowEnd int `json:"row_end"`
	// Sequence marks a sequence of MariaDB's, whose Columns need not be known.
	Sequence bool `json:"sequence,omitempty"`
	// Doubtful lists the labels whose '?' may stand for a character that the server could
	// not print. WithLabel corrects them.
	Doubtful []Label `json:"doubtful,omitempty"`

	layout layout
}

// Label locates Columns[Column].Labels[Index].
type Label struct {
	Column int `json:"column"`
	Index  int `json:"index"`
}

// layout holds the details of a table that only later DDL needs.
type layout struct {
	Charset string       `json:"charset,omitempty"` // empty if unknown
	Engine  string       `json:"engine,omitempty"`
	Indexes []ddl.Index  `json:"indexes,omitempty"` // in the server's order
	Periods []ddl.Period `json:"periods,omitempty"`
	// ForeignKeys are kept for MariaDB, whose DROP CONSTRAINT prefers one to a unique key of its name.
	ForeignKeys []string `json:"foreign_keys,omitempty"`
	// Hashes is the number of DB_ROW_HASH columns, and MaxHashes how many there could be.
	Hashes    int `json:"hashes,omitempty"`
	MaxHashes int `json:"max_hashes,omitempty"`
	// Hidden is true if a session has made a temporary table of the same name.
	Hidden bool `json:"hidden,omitempty"`
	// Presumed is as Table.Presumed.
	Presumed bool `json:"presumed,omitempty"`
	// Complete is false for a table made from row metadata, which names no indexes.
	Complete bool `json:"complete,omitempty"`
}

func (l *layout) inMemory() bool { return l.Engine == "memory" || l.Engine == "heap" }

// Fit returns t adjusted to a TABLE_MAP with n columns, or false if t cannot have that
// many. Only the number of MariaDB's trailing hash columns can vary. Whether a unique
// key needs one depends on the engine and its page size, which DDL need not name. The
// caller checks that those columns are BIGINT.
func (t *Table) Fit(n int) (*Table, bool) {
	if n == len(t.Columns) {
		return t, true
	}
	fixed := len(t.Columns) - t.layout.Hashes
	if n < fixed || n > fixed+t.layout.MaxHashes {
		return nil, false
	}
	fitted := *t
	fitted.Columns, fitted.Internal, fitted.layout.Hashes = slices.Clone(t.Columns[:fixed]), nil, 0
	if t.Internal != nil {
		fitted.Internal = slices.Clone(t.Internal[:fixed])
	}
	fitted.addHashes(n - fixed)
	return &fitted, true
}

// WithLabel returns t with the true text of a label, which is then not doubtful.
func (t *Table) WithLabel(label Label, text string) *Table {
	corrected := *t
	corrected.Columns = slices.Clone(t.Columns)
	column := &corrected.Columns[label.Column]
	column.Labels = slices.Clone(column.Labels)
	column.Labels[label.Index] = text
	corrected.Doubtful = slices.DeleteFunc(slices.Clone(t.Doubtful), func(l Label) bool { return l == label })
	return &corrected
}

func (t *Table) isInternal(column int) bool { return column < len(t.Internal) && t.Internal[column] }

func (t *Table) addInternal(column change.Column) {
	t.Internal = append(t.Internal, make([]bool, len(t.Columns)-len(t.Internal))...)
	t.Columns, t.Internal = append(t.Columns, column), append(t.Internal, true)
}

func (t *Table) addHashes(count int) {
	for number := 1; t.layout.Hashes < count; number++ {
		name := "DB_ROW_HASH_" + strconv.Itoa(number)
		if !slices.ContainsFunc(t.Columns, func(c change.Column) bool { return sameName(c.Name, name) }) {
			t.addInternal(change.Column{Name: name, Type: change.BigInt, Declared: "bigint(20) unsigned", Unsigned: true, Nullable: true, Generated: true})
			t.layout.Hashes++
		}
	}
}

// sameName compares the names of columns, indexes or periods.
func sameName(a, b string) bool { return strings.EqualFold(a, b) }
