package pipeline

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema"
)

// A SilentChange is what DDL may have done to the rows of a captured table. The binlog
// has no row for it, so the messages sent so far no longer add up to the table.
//
// Deprecated: Exported only for Millrace's own packages.
type SilentChange struct {
	Table change.TableName
	// Removes is true if keys that were sent may be gone from the table. Rewrites is true
	// if the table may have rows or values that were not sent.
	Removes, Rewrites bool
	// Keyless is true if the table has no key, or had none when it was dropped.
	Keyless bool
	// Ahead has the destinations that learned of the change before the pipeline restarted.
	Ahead DestinationSet
}

// reportSilent takes a change whose names are zero where they are not captured.
func (p *parser) reportSilent(from, to change.TableName, c *schema.Change) {
	report := func(name change.TableName, definition *schema.Table, removes, rewrites bool) {
		if name.Name != "" && (removes || rewrites) {
			keyless := definition != nil && len(definition.Key) == 0
			p.OnSilentChange(SilentChange{Table: name, Removes: removes, Rewrites: rewrites, Keyless: keyless, Ahead: p.ahead()})
		}
	}
	switch {
	case from != to:
		report(from, c.Old, true, false)
		report(to, c.New, false, c.OldName.Name != "" || c.Rows.Added)
	case c.Old == c.New && c.Rows.Filled == nil:
		report(to, c.New, c.Rows.Removed, c.Rows.Added)
	case c.Old == nil || c.New == nil:
		report(to, cmp.Or(c.New, c.Old), true, true)
	default:
		lineage := p.tables.tracker.Lineage(to)
		removes, rewrites := compareRows(project(to, c.Old, p.Filter, lineage), project(to, c.New, p.Filter, lineage), c.Rows)
		report(to, c.New, removes || c.Rows.Removed, rewrites || c.Rows.Added)
	}
}

// reportAllSilent is for a statement that may have changed any table.
func (p *parser) reportAllSilent() {
	for _, name := range p.tables.captured() {
		p.OnSilentChange(SilentChange{Table: name, Removes: true, Rewrites: true, Ahead: p.ahead()})
	}
}

// compareRows tells what a new definition does to the rows as they are sent. A changed value
// counts as a removal too, because it may leave a row filter, or be part of a route's key.
func compareRows(old, next *projection, rows schema.Rows) (removes, rewrites bool) {
	if !reflect.DeepEqual(keyShape(old.table), keyShape(next.table)) {
		return true, true
	}
	generated := slices.ContainsFunc(next.read, func(c change.Column) bool { return c.Generated })
	for i := range next.definition.Columns {
		column := &next.definition.Columns[i]
		before, read := columnNamed(old.definition.Columns, column.Name), columnNamed(next.read, column.Name) != nil
		switch {
		case before == nil:
			rewrites = rewrites || read && (rows.Fills(column.Name) || !column.Nullable || column.Default != nil)
		case rows.Fills(column.Name) || !schema.KeepsValues(before, column):
			removes = removes || read || generated
		}
	}
	dropped := slices.ContainsFunc(old.stored.Columns, func(c change.Column) bool { return columnNamed(next.stored.Columns, c.Name) == nil })
	return removes, removes || rewrites || dropped
}

// keyShape returns all of a key's columns that a record's key, or its schema, can show.
func keyShape(table *change.Table) (columns []change.Column) {
	for _, i := range table.Key {
		c := table.Columns[i]
		columns = append(columns, change.Column{Name: c.Name, Type: c.Type, Labels: c.Labels, Default: c.Default})
	}
	return columns
}

func columnNamed(columns []change.Column, name string) *change.Column {
	if i := slices.IndexFunc(columns, func(c change.Column) bool { return c.Name == name }); i >= 0 {
		return &columns[i]
	}
	return nil
}
