package workload

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// change returns one statement that inserts, updates or deletes some rows.
func (g *Generator) change(t *table) string {
	columns := slices.DeleteFunc(slices.Clone(t.columns), func(c column) bool { return c.generated })
	where := fmt.Sprintf(" WHERE `id` %% 3 = %d", g.IntN(3))
	switch n := g.IntN(20); {
	case n < 3:
		return "DELETE FROM " + t.name + where
	case n < 4:
		// Ids are positive when new, so this collides with none.
		return "UPDATE " + t.name + " SET `id` = -`id`" + where
	case n < 10:
		if assignments := g.assignments(columns); assignments != "" {
			return "UPDATE " + t.name + " SET " + assignments + where
		}
	}
	names := list(len(columns), func(i int) string { return columns[i].name })
	rows := list(g.between(1, 5), func(int) string {
		return "(" + list(len(columns), func(i int) string { return g.value(columns[i]) }) + ")"
	})
	return pick(g, "INSERT", "INSERT", "REPLACE") + " INTO " + t.name + " (" + names + ") VALUES " + rows
}

// InsertDefaults returns a statement for each table that inserts a row of its defaults.
func (g *Generator) InsertDefaults() (statements []string) {
	for _, t := range g.tables {
		statements = append(statements, "INSERT INTO "+t.name+" (`id`) VALUES ("+g.value(column{name: id})+")")
	}
	return statements
}

func (g *Generator) assignments(columns []column) string {
	var assignments []string
	for _, c := range columns {
		switch {
		case c.name == id || g.oneIn(2):
		case c.sql == "JSON" && g.oneIn(2):
			assignments = append(assignments, c.name+" = "+g.editDocument(c.name))
		default:
			assignments = append(assignments, c.name+" = "+g.value(c))
		}
	}
	return strings.Join(assignments, ", ")
}

func (g *Generator) value(c column) string {
	switch {
	case c.name == id:
		g.serial++
		return strconv.Itoa(g.serial)
	case c.nullable && g.oneIn(7):
		return "NULL"
	}
	return c.value()
}

// transaction returns changes to several tables, some or all of which may be undone.
func (g *Generator) transaction() string {
	changes := func() string {
		var statements string
		for range g.between(1, 3) {
			statements += g.change(pick(g, g.tables...)) + "; "
		}
		return statements
	}
	body, end := changes(), pick(g, "COMMIT", "COMMIT", "COMMIT", "ROLLBACK")
	if g.oneIn(3) {
		body += "SAVEPOINT s; " + changes() + "ROLLBACK TO s; " + changes()
	}
	return "BEGIN; " + body + end
}
