package oracle

import (
	"slices"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// A state is what some tables hold according to SELECT.
type state map[tableName]*table

type tableName struct{ database, table string }

func (n tableName) String() string { return harness.Quote(n.database) + "." + harness.Quote(n.table) }

type table struct {
	columns []string
	kinds   map[string]kind
	// keys are the column lists that may serve as the record key: the primary
	// key, or else the unique keys of NOT NULL columns.
	keys [][]string
	rows []row
}

// A row maps column names to canonical values. One from a partial image lacks columns.
type row map[string]string

// readState reads all tables of the databases whose names begin with prefix.
func readState(t testing.TB, conn *harness.Conn, prefix string) state {
	t.Helper()
	tables := state{}
	for _, database := range conn.Rows("SHOW DATABASES LIKE '" + prefix + "%'") {
		for _, entry := range conn.Rows("SHOW FULL TABLES FROM " + harness.Quote(database[0].String)) {
			if kind := entry[1].String; kind == "BASE TABLE" || kind == "SYSTEM VERSIONED" {
				name := tableName{database[0].String, entry[0].String}
				tables[name] = readTable(t, conn, name)
			}
		}
	}
	return tables
}

func readTable(t testing.TB, conn *harness.Conn, name tableName) *table {
	t.Helper()
	result := &table{kinds: map[string]kind{}}
	var expressions []string
	for _, column := range conn.Rows("SHOW COLUMNS FROM " + name.String()) {
		name, kind := column[0].String, kindOf(column[1].String)
		result.columns = append(result.columns, name)
		result.kinds[name] = kind
		expressions = append(expressions, kind.expression(name))
	}
	result.keys = readKeys(conn, name, result.columns)

	for _, selected := range conn.Rows("SELECT " + strings.Join(expressions, ", ") + " FROM " + name.String()) {
		values := row{}
		for i, column := range result.columns {
			var err error
			if values[column], err = result.kinds[column].selected(selected[i]); err != nil {
				t.Fatalf("SELECT %s FROM %s: %v", column, name, err)
			}
		}
		result.rows = append(result.rows, values)
	}
	return result
}

func readKeys(conn *harness.Conn, name tableName, columns []string) [][]string {
	parts, unfit := map[string][]string{}, map[string]bool{}
	for _, part := range conn.Rows("SHOW KEYS FROM " + name.String()) {
		nonUnique, key, column, nullable := part[1].String, part[2].String, part[4], part[9].String
		unfit[key] = unfit[key] || nonUnique == "1" || nullable == "YES" || !column.Valid
		// MariaDB lists the hidden period column of a system-versioned table too.
		if slices.Contains(columns, column.String) {
			parts[key] = append(parts[key], column.String)
		}
	}
	if primary, ok := parts["PRIMARY"]; ok {
		return [][]string{primary}
	}
	var keys [][]string
	for key, columns := range parts {
		if !unfit[key] {
			keys = append(keys, columns)
		}
	}
	return keys
}
