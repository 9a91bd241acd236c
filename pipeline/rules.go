package pipeline

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema"
)

// ErrMaybeRenamed means that a column would be sent unmasked, but may hold the values
// of a column that is masked or excluded.
var ErrMaybeRenamed = errors.New("a protected column may have been renamed")

// rules adapts a Filter for the schema history, which asks about one name at a time.
type rules struct{ Filter }

// rulesOf returns nil if the Filter has a HasColumnRules method that returns false.
func rulesOf(filter Filter) schema.Rules {
	if f, tells := filter.(interface{ HasColumnRules() bool }); filter == nil || tells && !f.HasColumnRules() {
		return nil
	}
	return rules{filter}
}

func (r rules) Judge(name schema.ColumnName) schema.Treatment {
	t := schema.Treatment{Excluded: !r.Column(name.TableName, name.Column, true)}
	t.Unlisted = !t.Excluded && !r.Column(name.TableName, name.Column, false)
	if mask := r.Mask(name.TableName, name.Column); mask != nil {
		t.Mask = mask
	}
	return t
}

// inheriting is a Filter of one table that also matches the earlier names of its columns.
type inheriting struct {
	Filter
	lineage *schema.Lineage
}

// Column excludes a column if any of its names is excluded. Any of its names can also
// match the include list.
func (f inheriting) Column(table change.TableName, column string, inKey bool) (shown bool) {
	for _, name := range f.lineage.Names(table, column) {
		if !f.Filter.Column(name.TableName, name.Column, true) {
			return false
		}
		shown = shown || f.Filter.Column(name.TableName, name.Column, inKey)
	}
	return shown
}

// Mask prefers the mask of the column's current name, unless that is a hash and an earlier
// name's mask hides more.
func (f inheriting) Mask(table change.TableName, column string) (chosen *Mask) {
	for _, name := range f.lineage.Names(table, column) {
		mask := f.Filter.Mask(name.TableName, name.Column)
		if mask != nil && (chosen == nil || chosen.HashKey != nil && mask.HashKey == nil) {
			chosen = mask
		}
	}
	return chosen
}

// checkDoubts fails if one of a table's columns may be a protected one under a new name.
func (f inheriting) checkDoubts(table *change.Table) error {
	for _, column := range table.Columns {
		if doubts := f.lineage.Doubt(table.TableName, column.Name, rules{f.Filter}); len(doubts) > 0 {
			return fmt.Errorf("%w: %s.%s may hold the values of %s; "+
				"add it to source.mask_columns or source.exclude_columns, "+
				"or run `millrace position set --reread '%[2]s'` to send it unmasked", ErrMaybeRenamed, table.TableName, column.Name, doubts[0])
		}
	}
	return f.lineage.Err
}

// Columns visits the known columns, under both their current and their earlier names.
func (c *Catalog) Columns(visit func(table change.TableName, column string)) {
	c.tracker.EachColumnName(func(name schema.ColumnName) { visit(name.TableName, name.Column) })
}

// Doubts returns an ErrMaybeRenamed for each captured table that may have a renamed protected column.
func (c *Catalog) Doubts(filter Filter) (errs []error) {
	for name := range c.tracker.Lineages() {
		if _, err := c.Selection(name, filter); filter.Table(name) && errors.Is(err, ErrMaybeRenamed) {
			errs = append(errs, err)
		}
	}
	return errs
}

// DismissDoubts clears ErrMaybeRenamed for the chosen tables, so that their columns are
// sent as the rules say. It returns the columns that this releases.
func (c *Catalog) DismissDoubts(filter Filter, chosen func(change.TableName) bool) (released []string) {
	for name := range c.tracker.Lineages() {
		if !chosen(name) {
			continue
		}
		lineage := c.tracker.Lineage(name)
		for _, column := range slices.Sorted(maps.Keys(lineage.Doubts)) {
			if len(lineage.Doubt(name, column, rules{filter})) > 0 {
				released = append(released, name.String()+"."+column)
				delete(lineage.Doubts, column)
			}
		}
		lineage.Err = nil
		c.tracker.SetLineage(name, lineage)
	}
	return released
}

// ForgetNames makes rules match the chosen tables' columns only by their current names,
// and returns the earlier names that this forgets.
func (c *Catalog) ForgetNames(chosen func(change.TableName) bool) (forgotten []string) {
	for name := range c.tracker.Lineages() {
		if !chosen(name) {
			continue
		}
		lineage := c.tracker.Lineage(name)
		for _, column := range slices.Sorted(maps.Keys(lineage.Origins)) {
			for _, origin := range lineage.Origins[column] {
				forgotten = append(forgotten, fmt.Sprintf("%s for %s.%s", origin, name, column))
			}
		}
		for _, table := range lineage.Tables {
			forgotten = append(forgotten, fmt.Sprintf("%s for %s", table, name))
		}
		lineage.Origins, lineage.Tables = nil, nil
		c.tracker.SetLineage(name, lineage)
	}
	return forgotten
}

// Adopt carries column rules over from earlier definitions to the catalog's. If the two
// differ in a way that may hide a rename, the table gets an ErrMaybeRenamed.
func (c *Catalog) Adopt(earlier *change.Definitions, filter Filter) {
	c.tracker.Follow(rulesOf(filter)).Adopt(earlier)
	c.tracker.Follow(nil)
}

// protectedAnew maps earlier column names that no rule protects any more to the current names
// that a rule does protect. An earlier name is recorded only while a rule matches it.
func (c *Catalog) protectedAnew(filter Filter) map[schema.ColumnName]schema.ColumnName {
	conceals := func(name schema.ColumnName) bool {
		treatment := rules{filter}.Judge(name)
		return treatment.Excluded || treatment.Mask != nil
	}
	present := map[schema.ColumnName]schema.ColumnName{}
	for table := range c.tracker.Lineages() {
		definition, err := c.tracker.Table(table)
		if err != nil {
			continue
		}
		lineage := c.tracker.Lineage(table)
		for _, column := range definition.Columns {
			names := lineage.Names(table, column.Name)
			for _, earlier := range names[1:] {
				if conceals(names[0]) && !conceals(earlier) {
					present[earlier] = names[0]
				}
			}
		}
	}
	return present
}

// Renamed visits each known column that has recorded earlier names which are no longer
// in use. Names have the form database.table.column.
func (c *Catalog) Renamed(visit func(name string, earlier []string)) {
	exists := func(name schema.ColumnName) bool {
		table, _ := c.tracker.Table(name.TableName)
		return table != nil && slices.ContainsFunc(table.Columns, func(column change.Column) bool { return column.Name == name.Column })
	}
	for name := range c.tracker.Lineages() {
		table, err := c.tracker.Table(name)
		if err != nil {
			continue
		}
		lineage := c.tracker.Lineage(name)
		for _, column := range table.Columns {
			var earlier []string
			for _, gone := range slices.DeleteFunc(lineage.Names(name, column.Name), exists) {
				earlier = append(earlier, gone.String())
			}
			if earlier != nil {
				visit(name.String()+"."+column.Name, earlier)
			}
		}
	}
}
