package schema

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema/ddl"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema/lex"
)

// field is a column of the table being made.
type field struct {
	change.Column
	was      string      // its name in the old table, if it was there
	source   *ddl.Column // its definition, if the statement gives one
	rowEnd   bool
	doubtful []int // indexes of Labels
}

// editor derives a new table from an old one as the server does: all at once, not
// clause by clause. So clauses refer to columns and indexes by their old names. Only
// AFTER and new indexes use the new names. CREATE TABLE is an edit of an empty table.
type editor struct {
	session
	old       *Table
	statement *ddl.Statement
	layout    layout
	convertTo string
	fields    []*field
}

// sequenceTable is the table that a MariaDB sequence becomes after SEQUENCE=0.
const sequenceTable = `CREATE TABLE any.sequence (next_not_cached_value BIGINT(21) NOT NULL, minimum_value BIGINT(21) NOT NULL,
	maximum_value BIGINT(21) NOT NULL, start_value BIGINT(21) NOT NULL, increment BIGINT(21) NOT NULL,
	cache_size BIGINT(21) UNSIGNED NOT NULL, cycle_option TINYINT(1) UNSIGNED NOT NULL, cycle_count BIGINT(21) NOT NULL)`

func edit(old *Table, statement *ddl.Statement, s session, databaseCharset string) (*Table, error) {
	if old.Sequence && len(old.Columns) == 0 && statement.Sequence != nil && !*statement.Sequence {
		var err error
		if old, err = edit(&Table{RowEnd: -1, layout: old.layout}, parse(s.Server, lex.Dialect{}, "", sequenceTable).ddl, s, ""); err != nil {
			return nil, err
		}
	}
	e := editor{session: s, old: old, statement: statement, layout: old.layout}
	e.layout.Engine = cmp.Or(statement.Engine, e.layout.Engine)
	resolve := func(name string) string {
		if name == ddl.DefaultCharset {
			return databaseCharset
		}
		return name
	}
	if name := cmp.Or(statement.Charset, statement.ConvertTo); name != "" {
		e.layout.Charset = resolve(name)
	}
	e.convertTo = resolve(statement.ConvertTo)
	if e.convertTo == "" && statement.ConvertTo != "" {
		return nil, errUnknownCharset
	}
	for _, step := range []func() error{e.editColumns, e.editDefaults, e.editPeriods, e.editIndexes} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return e.table()
}

func (e *editor) oldColumn(name string) bool {
	return slices.ContainsFunc(e.old.Columns, func(c change.Column) bool { return sameName(c.Name, name) })
}

// named returns the position of the field that now has a name, or -1.
func (e *editor) named(name string) int {
	return slices.IndexFunc(e.fields, func(f *field) bool { return sameName(f.Name, name) })
}

// formerly returns the position of the field that had a name in the old table, or -1.
func (e *editor) formerly(name string) int {
	return slices.IndexFunc(e.fields, func(f *field) bool { return sameName(f.was, name) })
}

// successor is like formerly, but also finds a new column with the name of a dropped one.
func (e *editor) successor(name string) int {
	return slices.IndexFunc(e.fields, func(f *field) bool { return sameName(cmp.Or(f.was, f.Name), name) })
}

func noColumn(name string) error { return fmt.Errorf("the known definition has no column %.64q", name) }

func (e *editor) keepColumns() error {
	for i, column := range e.old.Columns {
		if !e.old.isInternal(i) {
			e.fields = append(e.fields, &field{Column: column, was: column.Name, rowEnd: i == e.old.RowEnd})
		}
	}
	for _, label := range e.old.Doubtful {
		if label.Column < len(e.fields) {
			e.fields[label.Column].doubtful = append(e.fields[label.Column].doubtful, label.Index)
		}
	}
	for _, edit := range e.statement.Edits {
		if edit.Action != ddl.DropColumn && edit.Action != ddl.RenameColumn {
			continue
		}
		switch i := e.formerly(edit.Name); {
		case i < 0 && edit.IfExists:
		case i < 0:
			return noColumn(edit.Name)
		case edit.Action == ddl.DropColumn:
			e.fields = slices.Delete(e.fields, i, i+1)
		default:
			e.fields[i].Name = edit.To
		}
	}
	for _, f := range e.fields {
		if e.convertTo != "" {
			e.convert(f)
		}
	}
	return nil
}

// effectiveColumns returns the definitions that IF EXISTS and IF NOT EXISTS do not skip.
func (e *editor) effectiveColumns() []*ddl.Column {
	var kept []*ddl.Column
	for _, c := range e.statement.Columns {
		repeats := func(earlier *ddl.Column) bool { return sameName(earlier.Name, c.Name) }
		if c.IfExists && !e.oldColumn(c.Replaces) || c.IfNotExists && (e.oldColumn(c.Name) || slices.ContainsFunc(kept, repeats)) {
			continue
		}
		kept = append(kept, c)
	}
	return kept
}

func (e *editor) editColumns() error {
	if err := e.keepColumns(); err != nil {
		return err
	}
	// Redefined columns take their new names before anything moves.
	var defined []*field
	for _, c := range e.effectiveColumns() {
		f, err := e.define(c)
		if err != nil {
			return fmt.Errorf("column %.64q: %w", c.Name, err)
		}
		if c.Replaces != "" {
			if i := e.formerly(c.Replaces); i >= 0 {
				if e.fields[i].source != nil {
					return fmt.Errorf("it redefines column %.64q twice", c.Replaces)
				}
				f.was, f.rowEnd = e.fields[i].was, f.rowEnd || e.fields[i].rowEnd
				e.fields[i] = f
			}
		}
		defined = append(defined, f)
	}
	for _, f := range defined {
		if err := e.place(f); err != nil {
			return err
		}
	}
	e.implyTimestampDefaults()
	return nil
}

func (e *editor) place(f *field) error {
	c := f.source
	if c.Replaces != "" && f.was == "" {
		// MariaDB can redefine a column that the same statement adds.
		i := e.named(c.Replaces)
		if i < 0 || e.fields[i].source == nil {
			return noColumn(c.Replaces)
		}
		e.fields = slices.Delete(e.fields, i, i+1)
	}
	if f.was != "" {
		if !c.First && c.After == "" {
			return nil
		}
		e.fields = slices.DeleteFunc(e.fields, func(other *field) bool { return other == f })
	}
	at := len(e.fields)
	if c.First {
		at = 0
	} else if c.After != "" {
		at = e.named(c.After) + 1
		if at == 0 {
			return noColumn(c.After)
		}
	}
	e.fields = slices.Insert(e.fields, at, f)
	return nil
}

func (e *editor) editDefaults() error {
	for _, edit := range e.statement.Edits {
		if edit.Action != ddl.SetDefault {
			continue
		}
		i := e.successor(edit.Name)
		if i < 0 {
			i = e.named(edit.Name)
		}
		if i >= 0 {
			e.fields[i].Default = e.defaultText(&e.fields[i].Column, edit.Default)
		} else if !edit.IfExists {
			return noColumn(edit.Name)
		}
	}
	return nil
}

func (e *editor) editPeriods() error {
	e.layout.Periods = nil
	for _, period := range e.old.layout.Periods {
		start, end := e.formerly(period.Start), e.formerly(period.End)
		if start >= 0 && end >= 0 && !e.drops(ddl.DropPeriod, period.Name) {
			e.layout.Periods = append(e.layout.Periods, ddl.Period{Name: period.Name, Start: e.fields[start].Name, End: e.fields[end].Name})
		}
	}
	if len(e.layout.Periods) == 0 { // a table has at most one period, so a second one had IF NOT EXISTS
		e.layout.Periods = e.statement.Periods
	}
	for _, period := range e.layout.Periods {
		for _, name := range []string{period.Start, period.End} {
			i := e.named(name)
			if i < 0 {
				return noColumn(name)
			}
			e.fields[i].Nullable = false
		}
	}
	return nil
}

func (e *editor) drops(action ddl.Action, name string) bool {
	return slices.ContainsFunc(e.statement.Edits, func(edit ddl.Edit) bool { return edit.Action == action && sameName(edit.Name, name) })
}

func (e *editor) table() (*Table, error) {
	t := &Table{RowEnd: -1, Sequence: e.old.Sequence, layout: e.layout}
	if e.statement.Sequence != nil {
		t.Sequence = *e.statement.Sequence
	}
	if len(e.fields) == 0 && !t.Sequence {
		return nil, errors.New("no column is left")
	}
	versioned := e.old.RowEnd >= 0 && !e.statement.DropVersioning || e.statement.AddVersioning
	for i, f := range e.fields {
		if f.Name != f.was && slices.ContainsFunc(e.fields, func(other *field) bool { return other != f && sameName(other.Name, f.Name) }) {
			return nil, fmt.Errorf("the known definition has a column %.64q already", f.Name)
		}
		t.Columns = append(t.Columns, f.Column)
		for _, index := range f.doubtful {
			t.Doubtful = append(t.Doubtful, Label{i, index})
		}
		if f.rowEnd {
			t.RowEnd = i
		}
		versioned = versioned || f.source != nil && f.source.Versioned
	}
	if versioned && t.RowEnd < 0 {
		for _, name := range []string{"row_start", "row_end"} {
			t.addInternal(change.Column{Name: name, Type: change.Timestamp, Declared: "timestamp(6)", Scale: 6, Generated: true})
		}
		t.RowEnd = len(t.Columns) - 1
	}
	e.setKey(t)
	e.setHashes(t)
	return t, nil
}
