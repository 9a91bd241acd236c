package workload

import (
	"fmt"
	"slices"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// Every table has a column `id` of unique values, whether or not it is a key,
// by which DML finds its rows. DDL moves it but never renames or drops it.
const id = "`id`"

type table struct {
	name    string
	charset *charset
	columns []column
	primary bool
}

type column struct {
	name string
	columnType
	attributes          string
	nullable, generated bool
}

func (c column) String() string { return c.name + " " + c.sql + c.attributes }

func (t *table) has(matches func(column) bool) bool { return slices.ContainsFunc(t.columns, matches) }

func (t *table) clone() *table {
	copied := *t
	copied.columns = slices.Clone(t.columns)
	return &copied
}

func (g *Generator) newColumn(t *table) column {
	if g.oneIn(15) {
		expression := pick(g, "BIGINT AS (`id` * -3)", "VARCHAR(30) AS (CONCAT('(', `id`, ',)'))", "DECIMAL(20,3) AS (`id` / 8)")
		return column{name: g.name(), columnType: columnType{sql: expression + pick(g, " VIRTUAL", " STORED")}, generated: true}
	}
	return g.columnOf(g.name(), g.anyType(t.charset))
}

func (g *Generator) columnOf(name string, of columnType) column {
	c := column{name: name, columnType: of, attributes: " NULL", nullable: true}
	switch {
	case of.family == nil || of.neverRequired:
	case g.oneIn(4):
		c.attributes, c.nullable = " NOT NULL", false
	case g.oneIn(12) && g.version != harness.MySQL57:
		c.attributes += " INVISIBLE"
	}
	if of.constant != nil && g.oneIn(3) {
		c.attributes += " DEFAULT " + of.constant()
	}
	if g.oneIn(10) {
		c.attributes += " COMMENT " + literal(pick(g, "NOT NULL, x INT", "it's /* not */ SQL", "-- \\"))
	}
	return c
}

func (g *Generator) createTable() Step {
	t := &table{name: g.name(), charset: pick(g, g.charsets...)}
	for range g.between(1, 14) {
		t.columns = append(t.columns, g.newColumn(t))
	}
	key := column{name: id, columnType: columnType{sql: pick(g, "INT", "BIGINT")}, attributes: " NOT NULL"}
	t.columns = slices.Insert(t.columns, g.IntN(len(t.columns)+1), key)

	var keys string
	switch g.IntN(5) {
	case 0:
	case 1:
		keys = ", UNIQUE KEY (`id`)"
	case 2:
		part := column{name: g.name(), columnType: g.integer(nil), attributes: " NOT NULL"}
		part.family = nil // A key's column has to stay NOT NULL.
		t.columns = append(t.columns, part)
		keys, t.primary = ", PRIMARY KEY ("+part.name+", `id`)", true
	default:
		keys, t.primary = ", PRIMARY KEY (`id`)", true
	}
	columns := list(len(t.columns), func(i int) string { return t.columns[i].String() })
	return Step{
		SQL:    fmt.Sprintf("CREATE TABLE %s (%s%s) %s", t.name, columns, keys, g.charsetClause(t.charset)),
		accept: func() { g.tables = append(g.tables, t) },
	}
}

func (g *Generator) dropTable(t *table) Step {
	return Step{
		SQL:    pick(g, "DROP TABLE ", "drop table if exists ") + t.name,
		accept: func() { g.tables = slices.DeleteFunc(g.tables, func(other *table) bool { return other == t }) },
	}
}

// tableStatement renames, swaps, copies or empties a table.
func (g *Generator) tableStatement(t *table) Step {
	name, other := g.name(), pick(g, g.tables...)
	switch n := g.IntN(4); {
	case n == 0:
		return Step{SQL: "TRUNCATE TABLE " + t.name}
	case n == 1:
		copied := t.clone()
		copied.name = name
		return Step{SQL: "CREATE TABLE " + name + " LIKE " + t.name, accept: func() { g.tables = append(g.tables, copied) }}
	case n == 2 && other != t && (g.version != harness.MariaDB || len(t.columns) != len(other.columns)):
		// On MariaDB only the rows show that a swap was not of temporary tables.
		return Step{
			SQL:    fmt.Sprintf("RENAME TABLE %[1]s TO %[3]s, %[2]s TO %[1]s, %[3]s TO %[2]s", t.name, other.name, name),
			accept: func() { t.name, other.name = other.name, t.name },
		}
	}
	return Step{SQL: fmt.Sprintf(pick(g, "RENAME TABLE %s TO %s", "ALTER TABLE %s RENAME TO %s"), t.name, name), accept: func() { t.name = name }}
}

func (g *Generator) alterTable(t *table) Step {
	altered := t.clone()
	var clauses string
	switch n := g.IntN(10); {
	case n == 0:
		clauses, altered.primary = "ADD PRIMARY KEY (`id`)", !t.primary
		if t.primary {
			clauses = "DROP PRIMARY KEY"
		}
	case n == 1:
		altered.charset = pick(g, g.charsets...)
		clauses = "DEFAULT " + g.charsetClause(altered.charset)
	case n == 2 && !t.has(func(c column) bool { return c.labelled }):
		// Servers differ in whether they convert labels or reinterpret their bytes.
		altered.charset = pick(g, g.charsets...)
		clauses = "CONVERT TO CHARACTER SET " + altered.charset.name
	default:
		touched := map[string]bool{}
		clauses = list(pick(g, 1, 1, 2, 3), func(int) string { return g.alterColumn(altered, touched) })
	}
	return Step{SQL: "ALTER TABLE " + t.name + " " + clauses, accept: func() { *t = *altered }}
}

// alterColumn returns one clause of ALTER TABLE. A statement may name a column only once.
func (g *Generator) alterColumn(t *table, touched map[string]bool) string {
	i := g.IntN(len(t.columns))
	old := t.columns[i]
	if touched[old.name] || old.generated && g.oneIn(2) || g.oneIn(3) {
		added := g.newColumn(t)
		t.columns = append(t.columns, added)
		touched[added.name] = true
		return pick(g, "ADD ", "ADD COLUMN ") + added.String() + g.place(t, touched)
	}
	touched[old.name] = true
	if old.generated || old.name != id && g.oneIn(3) {
		t.columns = slices.Delete(t.columns, i, i+1)
		return "DROP COLUMN " + old.name
	}

	if old.constant != nil && g.oneIn(5) {
		return "ALTER " + old.name + " SET DEFAULT " + old.constant()
	}

	changed := &t.columns[i]
	if old.name != id && g.oneIn(2) {
		changed.name = g.name()
		touched[changed.name] = true
		if g.version != harness.MySQL57 && g.oneIn(2) {
			return "RENAME COLUMN " + old.name + " TO " + changed.name
		}
	}
	if old.family != nil {
		*changed = g.columnOf(changed.name, pick(g, old.family...)(g, t.charset))
		changed.family = old.family
	}
	if changed.name == old.name {
		return "MODIFY " + changed.String() + g.place(t, touched)
	}
	return "CHANGE " + old.name + " " + changed.String() + g.place(t, touched)
}

// place returns where a column goes. The model ignores order: DML names its columns.
func (g *Generator) place(t *table, touched map[string]bool) string {
	switch neighbour := pick(g, t.columns...).name; {
	case g.oneIn(4):
		return " FIRST"
	case !touched[neighbour] && g.oneIn(2):
		touched[neighbour] = true
		return " AFTER " + neighbour
	}
	return ""
}
