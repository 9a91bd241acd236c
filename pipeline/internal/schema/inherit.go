package schema

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema/ddl"
)

// This file keeps each Lineage up to date. If DDL shows that a column was renamed, the
// new name inherits from the old one. If one definition replaces another and nothing
// shows which column became which, the candidates are marked as doubtful.

// Rules are a stream's table filter and column rules.
type Rules interface {
	Table(change.TableName) bool
	Judge(ColumnName) Treatment
}

// Treatment is what the rules say of one name.
type Treatment struct {
	Excluded bool
	// Unlisted is true if there is an include list and the name is not on it.
	Unlisted bool
	// Mask is nil, or a comparable value that identifies the mask.
	Mask any
}

func (t Treatment) conceals() bool { return t.Excluded || t.Mask != nil }
func (t Treatment) protects() bool { return t.conceals() || t.Unlisted }

// protectors returns the names of a column that a rule masks or excludes.
func protectors(rules Rules, names []ColumnName) (found []ColumnName) {
	listed := false
	for _, name := range names {
		treatment := rules.Judge(name)
		listed = listed || !treatment.Unlisted
		if treatment.conceals() {
			found = append(found, name)
		}
	}
	if found == nil && !listed {
		return names[:1]
	}
	return found
}

// Follow makes the Tracker record the renames that matter to rules, which may be nil.
func (t *Tracker) Follow(rules Rules) *Tracker {
	t.rules = rules
	return t
}

// workTable matches the names that online schema changes give their copies of a table:
// those of gh-ost, pt-online-schema-change and Spirit, or of LHM, Facebook's OSC and oak.
// One of its groups is the table's name.
var workTable = regexp.MustCompile(`^(?:(?:lhmn_|__osc_new_|__oak_)(.+)|_+(.+?)(?:_\d{14})?_(?:gho|new|del|old))$`)

// Inheritance records that one column's rule now applies to another column.
type Inheritance struct {
	Column, From ColumnName
	// Dormant is true if the column is in a copy of From's table, and is sent unmasked.
	Dormant bool
}

// OriginalOf returns the original table, if name is what an online schema change would call its copy.
func OriginalOf(name change.TableName) (change.TableName, bool) {
	parts := workTable.FindStringSubmatch(name.Name)
	if parts == nil {
		return change.TableName{}, false
	}
	return change.TableName{Database: name.Database, Name: cmp.Or(parts[1], parts[2])}, true
}

// renamesOf returns the new name of each column that a statement renames, by its old one.
func renamesOf(d *ddl.Statement) map[string]string {
	renames := map[string]string{}
	for _, edit := range d.Edits {
		if edit.Action == ddl.RenameColumn {
			renames[edit.Name] = edit.To
		}
	}
	for _, column := range d.Columns {
		if column.Replaces != "" {
			renames[column.Replaces] = column.Name
		}
	}
	return renames
}

// transfer describes a table's columns moving to other names.
type transfer struct {
	from, to change.TableName
	renames  map[string]string
	// copies is true if the destination is another table, which inherits only masks and exclusions.
	copies bool
	// dormant is true if it inherits those only once it takes the source's name.
	dormant bool
}

// inherit must run while the Tracker has the source's old definition.
func (a *application) inherit(move transfer) {
	t := a.Tracker
	if t.rules == nil || move.from == move.to && len(move.renames) == 0 {
		return
	}
	source, target := t.Lineage(move.from), t.Lineage(move.to)
	if move.dormant {
		for _, found := range t.pass(move, source, target.dormantFrom(move.from)) {
			if protectors(t.rules, target.Names(move.to, found.Column.Column)) == nil {
				found.Dormant = true
				a.Inherited = append(a.Inherited, found)
			}
		}
	} else {
		a.Inherited = append(a.Inherited, t.pass(move, source, target)...)
	}
	if source.Dormant != nil {
		move.copies = true
		if slices.Contains(source.Models, move.to) || workTable.MatchString(move.to.Name) {
			a.Inherited = append(a.Inherited, t.pass(move, source.Dormant, target)...)
		} else {
			t.pass(move, source.Dormant, target.dormantFrom(source.Models...))
		}
	}
	t.SetLineage(move.to, target)
}

// pass adds to the target what it inherits from the source, and returns the new names that rules match.
func (t *Tracker) pass(move transfer, source, target *Lineage) (added []Inheritance) {
	known, _ := t.Table(move.from)
	var columns, keys []string
	if known != nil {
		columns = known.columnNames()
		for _, i := range known.Key {
			keys = append(keys, known.Columns[i].Name)
		}
	} else {
		columns = slices.Concat(source.Former, slices.Sorted(maps.Keys(move.renames)),
			slices.Sorted(maps.Keys(source.Origins)), slices.Sorted(maps.Keys(source.Doubts)))
		if move.from != move.to {
			if !move.dormant && !slices.Contains(target.Tables, move.from) {
				added = append(added, Inheritance{Column: ColumnName{move.to, "*"}, From: ColumnName{move.from, "*"}})
			}
			target.Tables = union(target.Tables, append(source.Tables, move.from))
			target.Former = union(target.Former, source.Former)
		}
	}
	// An include list that names no column of the source was not written for that table.
	chosen := !move.copies && !workTable.MatchString(move.from.Name) && slices.ContainsFunc(columns, func(column string) bool {
		return slices.ContainsFunc(source.Names(move.from, column), func(name ColumnName) bool { return !t.rules.Judge(name).Unlisted })
	})
	for _, column := range columns {
		next := ColumnName{move.to, column}
		for old, renamed := range move.renames {
			if sameName(old, column) {
				next.Column = renamed
			}
		}
		names, renamed := source.Names(move.from, column), next.Column != column
		if next == names[0] {
			continue
		}
		own := t.rules.Judge(next)
		for _, name := range names {
			treatment := t.rules.Judge(name)
			conceals := treatment.conceals() && (renamed || treatment != own)
			inherits := conceals || !move.copies && own.Unlisted && !treatment.Unlisted
			if inherits && !slices.Contains(target.Origins[strings.ToLower(next.Column)], name) {
				addTo(target.Origins, next.Column, name)
				if name != next {
					added = append(added, Inheritance{Column: next, From: name})
				}
			}
		}
		addTo(target.Doubts, next.Column, source.Doubts[strings.ToLower(column)]...)
		// Only the operator knows whether the include list is meant for a column that is renamed to a
		// listed name.
		if (renamed || chosen) && !slices.Contains(keys, column) && protectors(t.rules, target.Names(move.to, next.Column)) == nil {
			addTo(target.Doubts, next.Column, protectors(t.rules, names)...)
		}
	}
	return added
}

func union[T comparable](a, b []T) []T {
	for _, item := range b {
		if !slices.Contains(a, item) {
			a = append(a, item)
		}
	}
	return a
}

// inheritAtCreation covers a table that is made LIKE another, or as an online schema change's
// copy. Only such a copy is known to get the other's rows.
func (a *application) inheritAtCreation(d *ddl.Statement, name change.TableName) {
	model := a.server.fold(d.Like)
	original, isWorkTable := OriginalOf(name)
	if model.Name == "" {
		model = original
	}
	if model.Name != "" {
		a.inherit(transfer{from: model, to: name, copies: true, dormant: !isWorkTable})
	}
}

// Replacing records that a name is about to get a definition that was not derived from its
// previous one by DDL.
func (t *Tracker) Replacing(name change.TableName, next *Table) {
	if t.rules != nil {
		t.replace(name, t.get(name), &entry{table: next})
	}
}

// Reread gives a table the definition that the server has for it. Unless DDL has shown
// where the table came from, it may be any other table under a new name. So a new
// column is marked as doubtful if rules protect a column of that name in any table.
func (t *Tracker) Reread(name change.TableName, table *Table) {
	old := t.get(name)
	t.Set(name, table)
	if t.rules == nil || old != nil && old.table == nil && !old.untraced {
		return
	}
	added := table.columnNames()
	if old != nil && old.table != nil {
		added = without(added, old.table.columnNames())
	}
	name = t.server.fold(name)
	l := t.Lineage(name)
	for other := range t.Names() {
		theirs, columns := t.columnsOf(other)
		for _, column := range without(columns, without(columns, added)) {
			addTo(l.Doubts, column, slices.DeleteFunc(theirs.Names(other, column), func(n ColumnName) bool {
				return n.TableName == name || !t.rules.Judge(n).conceals()
			})...)
		}
	}
	t.SetLineage(name, l)
}

// replace records that next replaces old. Either may be nil or unknown.
func (t *Tracker) replace(name change.TableName, old, next *entry) {
	if next == nil && (!t.rules.Table(name) || workTable.MatchString(name.Name)) {
		t.SetLineage(name, &Lineage{})
		return
	}
	l := t.Lineage(name)
	if next == nil {
		l.Dormant = nil // unlike the rest, it belongs to the table
	}
	protected := func(column string) bool { return protectors(t.rules, l.Names(name, column)) != nil }
	if old != nil && old.table != nil && slices.ContainsFunc(old.table.columnNames(), protected) {
		l.Former = old.table.columnNames()
	}
	if next != nil && next.table != nil {
		t.doubtSuccessors(name, l, next.table.columnNames())
		l.Former = nil
	}
	t.SetLineage(name, l)
}

// doubtSuccessors marks a table's new columns as doubtful if a protected column has disappeared
// without DDL that explains it.
func (t *Tracker) doubtSuccessors(table change.TableName, l *Lineage, columns []string) {
	added := without(columns, l.Former)
	for _, column := range without(l.Former, columns) {
		names := l.Names(table, column)
		traced := slices.ContainsFunc(added, func(successor string) bool {
			return slices.ContainsFunc(l.Origins[strings.ToLower(successor)], func(origin ColumnName) bool {
				return slices.ContainsFunc(names, func(name ColumnName) bool { return sameName(name.Column, origin.Column) })
			})
		})
		for _, successor := range added {
			if !traced && protectors(t.rules, l.Names(table, successor)) == nil {
				addTo(l.Doubts, successor, protectors(t.rules, names)...)
			}
		}
	}
}

func without(columns, others []string) []string {
	return slices.DeleteFunc(slices.Clone(columns), func(column string) bool {
		return slices.ContainsFunc(others, func(other string) bool { return sameName(column, other) })
	})
}

// Adopt takes over the lineages from earlier definitions, which the Tracker's own
// replace after DDL that it has not seen.
func (t *Tracker) Adopt(earlier *change.Definitions) {
	was, texts := NewTracker(t.server, earlier), map[string]string{}
	for name := range t.Lineages() {
		texts[t.lineageKey(name)] = ""
	}
	for name := range was.Lineages() {
		texts[t.lineageKey(name)] = earlier.Get(t.lineageKey(name))
	}
	t.stored = t.Definitions().With(texts)
	if t.rules == nil {
		return
	}
	// The protected columns of the tables that are gone, which may have been renamed.
	gone := map[string][]ColumnName{}
	var added []change.TableName
	for key := range t.stored.Since(earlier) {
		name := parseKey(key)
		if name.Name == "" {
			continue
		}
		old, next := was.get(name), t.get(name)
		if old == nil {
			added = append(added, name)
		} else if next == nil && old.table != nil {
			l := t.Lineage(name)
			for _, column := range old.table.columnNames() {
				addTo(gone, column, protectors(t.rules, l.Names(name, column))...)
			}
		}
		t.replace(name, old, next)
	}
	for _, name := range added {
		l := t.Lineage(name)
		for _, column := range cmp.Or(t.get(name).table, &Table{}).columnNames() {
			if suspects := gone[strings.ToLower(column)]; suspects != nil && protectors(t.rules, l.Names(name, column)) == nil {
				addTo(l.Doubts, column, suspects...)
			}
		}
		t.SetLineage(name, l)
	}
}
