// Package shape changes a row before any format encodes it: it renames columns, adds
// constant ones, and replaces the key by a bare one.
package shape

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Columns says which columns a message renames or adds. The zero value changes nothing.
type Columns struct {
	renames []rename
	added   []change.Column
	// constants is parallel to added.
	constants []change.Value
}

type rename struct {
	from, to string
	// pattern matches database.table.column. It is nil if from is a column of any table.
	pattern *change.Patterns
}

func (r *rename) matches(table change.TableName, column string) bool {
	if r.pattern == nil {
		return strings.EqualFold(r.from, column)
	}
	return r.pattern.Match(table.String() + "." + column)
}

const maxName = 255

func checkName(name string) error {
	if name == "" || len(name) > maxName || !utf8.ValidString(name) {
		return fmt.Errorf("%.40q is not a valid column name: write 1 to %d bytes of UTF-8", name, maxName)
	}
	return nil
}

// Rename takes new names, keyed by a column name or a database.table.column pattern.
func (c *Columns) Rename(names map[string]string) (errs error) {
	for _, from := range slices.Sorted(maps.Keys(names)) {
		r := rename{from: strings.TrimSpace(from), to: strings.TrimSpace(names[from])}
		if err := checkName(r.to); err != nil {
			errs = errors.Join(errs, fmt.Errorf("%.64s: %w", r.from, err))
		}
		if strings.Count(r.from, ".") == 1 && !strings.ContainsAny(r.from, "*/") {
			errs = errors.Join(errs, fmt.Errorf("%.64q cannot match any column: write column or database.table.column", r.from))
		} else if strings.ContainsAny(r.from, ".*") || strings.HasPrefix(r.from, "/") {
			pattern, err := change.ParsePatterns(r.from)
			r.pattern, errs = &pattern, errors.Join(errs, err)
		}
		c.renames = append(c.renames, r)
	}
	return errs
}

// Add takes the text of constant columns, keyed by name. They follow the table's own columns, sorted by
// name.
func (c *Columns) Add(texts map[string]string) (errs error) {
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		text, name := texts[name], strings.TrimSpace(name)
		if err := checkName(name); err != nil {
			errs = errors.Join(errs, err)
		} else if !utf8.ValidString(text) {
			errs = errors.Join(errs, fmt.Errorf("the value of %s is not UTF-8", name))
		}
		length := max(utf8.RuneCountInString(text), 1)
		// Nullable, so that a schema registry finds the schema compatible with the previous one.
		c.added = append(c.added, change.Column{
			Name: name, Type: change.VarChar, Declared: "varchar(" + strconv.Itoa(length) + ")", Length: length, Nullable: true, Charset: "utf8mb4",
		})
		c.constants = append(c.constants, change.Value{State: change.Present, Data: []byte(text)})
	}
	return errs
}

// IsZero reports whether c changes nothing.
func (c *Columns) IsZero() bool { return len(c.renames)+len(c.added) == 0 }

// Table returns a table as it appears in messages. Its own columns keep their positions.
func (c *Columns) Table(table *change.Table) (*change.Table, error) {
	if c.IsZero() {
		return table, nil
	}
	shaped := *table
	shaped.Columns = slices.Concat(table.Columns, c.added)
	for i := range table.Columns {
		name, err := c.newName(table.TableName, table.Columns[i].Name)
		if err != nil {
			return nil, err
		}
		shaped.Columns[i].Name = name
	}
	taken := map[string]bool{}
	for _, column := range shaped.Columns {
		if taken[strings.ToLower(column.Name)] {
			return nil, fmt.Errorf("rename_columns and add_columns leave table %s with two columns named %s: rename one of them", table, column.Name)
		}
		taken[strings.ToLower(column.Name)] = true
	}
	return &shaped, nil
}

// newName prefers a pattern to a bare name.
func (c *Columns) newName(table change.TableName, column string) (string, error) {
	var chosen *rename
	for i := range c.renames {
		switch r := &c.renames[i]; {
		case !r.matches(table, column):
		case chosen == nil || chosen.pattern == nil && r.pattern != nil:
			chosen = r
		case (chosen.pattern == nil) == (r.pattern == nil) && chosen.to != r.to:
			return "", fmt.Errorf("%q and %q in rename_columns both match %s.%s: make one of them more specific", chosen.from, r.from, table, column)
		}
	}
	if chosen == nil {
		return column, nil
	}
	return chosen.to, nil
}

// Unmatched lists the renames that match no column of these tables.
func (c *Columns) Unmatched(tables []*change.Table) (texts []string) {
	for _, r := range c.renames {
		if !slices.ContainsFunc(tables, func(table *change.Table) bool {
			return slices.ContainsFunc(table.Columns, func(column change.Column) bool { return r.matches(table.TableName, column.Name) })
		}) {
			texts = append(texts, r.from)
		}
	}
	return texts
}
