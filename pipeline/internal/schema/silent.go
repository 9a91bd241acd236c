package schema

import (
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema/ddl"
)

// Rows describes what DDL may have done to a table's rows, beyond what its old and new
// definitions show. The binlog has no row events for these changes.
type Rows struct {
	Removed, Added bool
	// Filled names the columns that have new values, whatever a column of that name had before.
	Filled []string
}

var replaced = Rows{Removed: true, Added: true}

// noteRows amends the last of the changes, if that is the named table's.
func (a *application) noteRows(name change.TableName, rows Rows) {
	if last := len(a.Changes) - 1; last >= 0 && a.Changes[last].NewName == name {
		a.Changes[last].Rows = rows
	}
}

// alteredRows describes an ALTER TABLE of a table that may be unknown.
func alteredRows(d *ddl.Statement, old *Table) Rows {
	if d.Err != nil || old == nil && d.Redefines {
		return replaced
	}
	rows := Rows{Removed: d.RemovesRows || d.Engine == "blackhole", Added: d.AddsRows}
	had := func(name string) bool {
		return slices.ContainsFunc(old.Columns, func(c change.Column) bool { return sameName(c.Name, name) })
	}
	for _, c := range d.Columns {
		var filled bool
		switch {
		case c.IfNotExists && had(c.Name):
		case c.Generated: // its expression is not kept, so it may be another
			filled = true
		case c.Replaces != "":
			filled = !sameName(c.Replaces, c.Name)
		default:
			filled = had(c.Name) || c.Default.Given && !c.Default.Null
		}
		if filled {
			rows.Filled = append(rows.Filled, c.Name)
		}
	}
	for _, edit := range d.Edits {
		if edit.Action == ddl.RenameColumn {
			rows.Filled = append(rows.Filled, edit.To)
		}
	}
	return rows
}

// Fills reports whether a column is among Filled.
func (r Rows) Fills(column string) bool {
	return slices.ContainsFunc(r.Filled, func(name string) bool { return sameName(name, column) })
}

// KeepsValues reports whether every value is sure to read the same once its column is redefined.
func KeepsValues(old, next *change.Column) bool {
	switch {
	case old.Type != next.Type, old.Unsigned != next.Unsigned, old.Scale != next.Scale, old.Charset != next.Charset,
		old.Generated != next.Generated, old.Nullable && !next.Nullable, next.AutoIncrement && !old.AutoIncrement:
		return false
	case old.Type == change.Enum, old.Type == change.Set:
		return len(old.Labels) <= len(next.Labels) && slices.Equal(old.Labels, next.Labels[:len(old.Labels)])
	case old.Type == change.Char, old.Type == change.VarChar, old.Type == change.VarBinary:
		return old.Length <= next.Length
	case isBlob(old.Type):
		return blobBytes(old.Declared) <= blobBytes(next.Declared)
	}
	return old.Declared == next.Declared
}
