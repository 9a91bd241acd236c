package schema

import (
	"cmp"
	"errors"
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema/ddl"
)

// Effect is what a statement did. Under lower_case_table_names its names are in lower case.
type Effect struct {
	Kind   change.StatementKind
	Target change.TableName
	// Changes are in the statement's order: a swap through a third name has three.
	Changes []Change
	// Inherited lists the columns that have inherited another column's rule through the statement.
	Inherited []Inheritance
	// Err is set if not even the names could be read, so that any table may have changed.
	Err error
}

// Change is what a statement did to one table.
type Change struct {
	OldName, NewName change.TableName // zero for a table that was created, or dropped
	Old, New         *Table           // nil if there is none or it is unknown
	Err              error            // why New is unknown
	Rows             Rows
}

// Apply makes the changes of a statement. One that cannot be understood makes
// the tables that it names unknown, which matters only if they are captured.
func (t *Tracker) Apply(s Statement) Effect {
	if s.ddl == nil {
		return Effect{}
	}
	a := application{Tracker: t, Effect: Effect{Kind: s.ddl.Kind, Err: s.Err()}}
	if a.Err != nil {
		return a.Effect
	}
	t.forgetNamesakes(s)
	names := t.server.foldAll(s.ddl.Names)
	if s.ddl.Verb == ddl.CreateTemporary {
		t.noteTemporary(s.session.author)
	}
	if s.ddl.Verb.Incidental() {
		for _, name := range names {
			t.noteNamesake(s.ddl, name)
		}
		return Effect{}
	}
	s.session.zones = t.zones
	a.Target = names[0]
	switch s.ddl.Verb {
	case ddl.CreateTable:
		a.createTable(s, names[0])
	case ddl.AlterTable:
		a.alterTable(s, names[0])
	case ddl.RenameTables:
		a.Target = names[1]
		for pair := range slices.Chunk(names, 2) {
			a.renameTable(pair[0], pair[1], s.ddl.IfExists)
		}
	case ddl.DropTables:
		for _, name := range names {
			if table, _ := t.Table(name); !s.ddl.OnlySequences || table == nil || table.Sequence {
				a.dropTable(name)
			}
		}
	case ddl.Truncate:
		a.replaceRows(names[0], Rows{Removed: true})
	default:
		a.database(s, names[0])
	}
	return a.Effect
}

// forgetNamesakes forgets the tables that s has changed only if the server has
// lower_case_table_names. Otherwise their rows would be decoded with the old
// definition. If two such tables both have a definition, the server must be
// case-sensitive.
func (t *Tracker) forgetNamesakes(s Statement) {
	if t.server.LowerCaseNames >= 0 {
		return
	}
	const why = "DDL has named %s, which may be the same; " + caseAdvice
	onlyCreates := (s.ddl.Verb == ddl.CreateTable || s.ddl.Verb == ddl.CreateDatabase) && !s.ddl.OrReplace
	tables, databases := s.touches()
	for _, name := range tables {
		switch lower, own := lowerCase(name), t.get(name); {
		case lower == name || t.get(lower) == nil || own != nil && own.table != nil:
		case !onlyCreates:
			t.put(lower, unknown(why, name))
		case s.ddl.IfNotExists: // this does not show whether there are two tables
			t.put(name, unknown(why, lower))
		}
	}
	for _, name := range databases {
		lower := lowerCase(change.TableName{Database: name})
		if onlyCreates || lower.Database == name || t.get(lower) == nil {
			continue
		}
		t.ForgetDatabase(lower.Database)
		if dropsDatabase(s.ddl) {
			for _, table := range t.tablesIn(lower.Database) {
				t.put(table, unknown(why, "database "+name))
			}
		}
	}
}

// noteNamesake handles a statement about a temporary table or a view that has a known table's name.
// MySQL logs CREATE TABLE IF NOT EXISTS even if a view has the name, so the known table may never have
// existed.
func (t *Tracker) noteNamesake(d *ddl.Statement, name change.TableName) {
	switch e := t.get(name); {
	case e == nil:
	case d.Verb == ddl.CreateTemporary:
		if e.table != nil {
			hidden := *e.table
			hidden.layout.Hidden = true
			t.store(name, &entry{table: &hidden, rivals: e.rivals})
		}
	case !d.IfExists: // it would have failed for a table
		t.put(name, nil)
	case !t.server.MariaDB:
		t.put(name, unknown("DROP VIEW has named it, so it may have been a view"))
	}
}

// mayMeanTemporary reports whether a table name in s may refer to a temporary table that hides
// the permanent one. Only sessions whose binlog_format is not ROW log such statements.
func (s Statement) mayMeanTemporary(e *entry) bool {
	return s.session.bound && e != nil && e.table != nil && e.table.layout.Hidden
}

var mayBeHidden = unknown("DDL may have applied to it or to a temporary table of the same name")

var neverDefined = unknown("it existed before the stream's start and was not read then")

// application is a statement that is being applied.
type application struct {
	*Tracker
	Effect
}

// record records a change. old is nil for a created table, and next for a dropped one.
func (a *application) record(oldName change.TableName, old *entry, newName change.TableName, next *entry) {
	var c Change
	if old != nil {
		c.OldName, c.Old = oldName, old.table
	}
	if next != nil {
		c.NewName, c.New, c.Err = newName, next.table, next.err(newName)
	}
	if table := cmp.Or(c.New, c.Old); table == nil || !table.Sequence {
		a.Changes = append(a.Changes, c)
	}
}

// replaceRows records that a table keeps its definition, but not its rows.
func (a *application) replaceRows(name change.TableName, rows Rows) {
	e := cmp.Or(a.get(name), neverDefined)
	a.record(name, e, name, e)
	a.noteRows(name, rows)
}

func (a *application) createTable(s Statement, name change.TableName) {
	old := a.get(name)
	if old != nil && s.ddl.IfNotExists {
		return
	}
	if isReread(s, old) {
		a.record(name, nil, name, old)
		return
	}
	next := a.created(s, name)
	a.inheritAtCreation(s.ddl, name)
	a.put(name, next)
	a.record(name, old, name, next)
	a.noteRows(name, Rows{Removed: old != nil})
}

// isReread reports whether the table that s creates was deliberately read from the
// server, to learn what s omits. The rows of CREATE TABLE ... SELECT are in the same
// transaction as s, so a stream that stops at them reads s again.
func isReread(s Statement, e *entry) bool {
	if !s.session.charsetOmitted || s.ddl.OrReplace || e == nil || e.table == nil || len(e.table.Columns) < len(s.ddl.Columns) {
		return false
	}
	return slices.EqualFunc(s.ddl.Columns, e.table.Columns[:len(s.ddl.Columns)], func(logged *ddl.Column, read change.Column) bool {
		return logged.Name == read.Name
	})
}

func (t *Tracker) created(s Statement, name change.TableName) *entry {
	switch d := s.ddl; {
	case d.Err != nil:
		return unknown("its CREATE TABLE was not understood: %v", d.Err)
	case d.Like.Name != "" && s.mayMeanTemporary(t.get(d.Like)):
		return unknown("it was made like %s, which may have been a temporary table", d.Like)
	case d.Like.Name != "":
		source := t.get(d.Like)
		if source == nil {
			return unknown("it was made like %s, whose definition was not known", d.Like)
		}
		if source.table != nil && source.table.layout.Hashes > 0 {
			source = t.editedWithRivals(s, name, source)
		}
		if source.table != nil && t.mayUseUnseenTemporary(s) {
			return &entry{table: source.table.presumed(), rivals: source.rivals}
		}
		return source
	}
	inherited := t.databaseCharset(name)
	if s.session.charsetOmitted && !t.server.mysqlSince(80000) { // later table maps expose a wrong one
		inherited = ""
	}
	return t.edited(s, name, &Table{RowEnd: -1, layout: layout{Charset: inherited, Complete: true}})
}

func (t *Tracker) edited(s Statement, name change.TableName, old *Table) *entry {
	databaseCharset := t.databaseCharset(name)
	if s.ddl.ConvertTo == ddl.DefaultCharset && !t.server.MariaDB { // MySQL uses the session's database, not the table's
		databaseCharset = cmp.Or(s.session.databaseCharset, t.databaseCharset(change.TableName{Database: s.session.database}))
	}
	table, err := edit(old, s.ddl, s.session, databaseCharset)
	if errors.Is(err, errUnknownCharset) && s.session.charsetOmitted {
		return unknown("the server logged its CREATE TABLE without the character set, " +
			"as it does for LIKE a temporary table, and for CREATE TABLE ... SELECT under sql_mode=ANSI and its like")
	} else if err != nil {
		return unknown("%s could not be followed: %v", s.ddl.Kind, err)
	}
	return &entry{table: table}
}

func (a *application) alterTable(s Statement, name change.TableName) {
	d, old := s.ddl, a.get(name)
	if old == nil && d.IfExists {
		return
	}
	old = cmp.Or(old, neverDefined)
	next := old
	switch {
	case old.table == nil:
	case d.Err != nil:
		next = unknown("%s was not understood: %v", d.Kind, d.Err)
	case s.mayMeanTemporary(old):
		next = mayBeHidden
	case d.Redefines:
		next = a.editedWithRivals(s, name, old)
		if encode(next) == encode(old) {
			next = old
		}
	}
	a.Target = a.server.fold(cmp.Or(d.RenameTo, name))
	if a.mayUseUnseenTemporary(s) && !s.session.atomic {
		next = next.withRivals(old.candidates()...)
		if a.Target != name {
			next = a.mayHaveMoved(name, a.Target, next)
		}
	}
	if next.table == nil {
		a.put(name, next) // its columns are unknown under any name
	}
	a.inherit(transfer{from: name, to: a.Target, renames: renamesOf(d)})
	if a.Target == name {
		a.store(name, next)
	} else {
		if !s.mayMeanTemporary(old) {
			a.put(name, nil)
		}
		a.put(a.Target, next)
	}
	a.record(name, old, a.Target, next)
	a.noteRows(a.Target, alteredRows(d, old.table))
	if detached := a.server.fold(d.Detached); detached.Name != "" {
		a.inherit(transfer{from: a.Target, to: detached})
		a.put(detached, next)
		a.record(detached, nil, detached, next)
		a.noteRows(detached, Rows{Added: true})
	}
	if d.Attached.Name != "" {
		a.inherit(transfer{from: a.server.fold(d.Attached), to: a.Target, copies: true})
		a.dropTable(a.server.fold(d.Attached))
	}
	if exchanged := a.server.fold(d.Exchanged); exchanged.Name != "" {
		a.inherit(transfer{from: a.Target, to: exchanged, copies: true})
		a.inherit(transfer{from: exchanged, to: a.Target, copies: true})
		a.replaceRows(exchanged, replaced)
	}
}

// renameTable assumes that an unknown name is a view.
func (a *application) renameTable(from, to change.TableName, ifExists bool) {
	e := a.get(from)
	if e == nil && ifExists {
		return
	}
	a.inherit(transfer{from: from, to: to})
	if taken := a.get(to); a.server.MariaDB && taken != nil && taken.table != nil && from != to {
		// Only a temporary table can take a name that is in use, and MariaDB logs its RENAME like any other.
		if e != nil {
			a.put(from, mayBeHidden)
			a.record(from, e, to, mayBeHidden)
		}
		a.put(to, mayBeHidden)
		return
	}
	next := e
	if a.server.MariaDB && e != nil {
		next = a.mayHaveMoved(from, to, e)
	}
	a.put(from, nil)
	if e == nil {
		a.store(to, nil) // its lineage stays, as row metadata may yet show it to be a table
		return
	}
	a.put(to, next)
	a.record(from, e, to, next)
}

func (a *application) dropTable(name change.TableName) {
	if old := a.get(name); old != nil {
		a.put(name, nil)
		a.record(name, old, name, nil)
	}
}

func dropsDatabase(d *ddl.Statement) bool {
	return d.Verb == ddl.DropDatabase || d.Verb == ddl.CreateDatabase && d.OrReplace
}

func (a *application) database(s Statement, name change.TableName) {
	d := s.ddl
	switch {
	case dropsDatabase(d):
		for _, table := range a.tablesIn(name.Database) {
			a.dropTable(table)
		}
	case d.Verb == ddl.CreateDatabase && !d.IfNotExists && a.get(name) != nil:
		// The stream began in the past, so these tables have not been created yet.
		for _, table := range a.tablesIn(name.Database) {
			a.put(table, nil)
		}
	}
	switch {
	case d.Verb == ddl.DropDatabase:
		a.put(name, nil)
	case d.IfNotExists && a.get(name) != nil:
	case d.Err != nil:
		a.ForgetDatabase(name.Database)
	case d.Charset == ddl.DefaultCharset, d.Charset == "" && d.Verb == ddl.CreateDatabase:
		a.put(name, &entry{charset: s.session.serverCharset})
	case d.Charset != "":
		a.put(name, &entry{charset: d.Charset})
	}
}
