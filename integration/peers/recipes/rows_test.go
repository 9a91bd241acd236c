//go:build peers

package recipes_test

import (
	"encoding/csv"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// rowsOfMySQL returns a query's result in the form of canonical.
func rowsOfMySQL(mysql *harness.Conn, query string) []string {
	// Conn.Rows does not name the columns.
	mysql.Exec("CREATE TEMPORARY TABLE result AS " + query)
	defer mysql.Exec("DROP TEMPORARY TABLE result")
	var header []string
	for _, column := range mysql.Rows("SHOW COLUMNS FROM result") {
		header = append(header, column[0].String)
	}
	var rows [][]string
	for _, row := range mysql.Rows(query) {
		values := slices.Repeat([]string{`\N`}, len(row))
		for i, value := range row {
			if value.Valid {
				values[i] = value.String
			}
		}
		rows = append(rows, values)
	}
	return canonical(header, rows)
}

// rowsOfCSV returns a shell's result in the form of canonical.
func rowsOfCSV(t *testing.T, text string) []string {
	t.Helper()
	records, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	must(t, err)
	if len(records) == 0 {
		return nil
	}
	return canonical(records[0], records[1:])
}

var fraction = regexp.MustCompile(`\d\.\d+$`)

// canonical returns a line for each row. It removes what may differ between equal results:
// the order of rows and of columns, and the zeros that end a fraction.
func canonical(header []string, rows [][]string) (lines []string) {
	for _, row := range rows {
		fields := make([]string, len(row))
		for i, value := range row {
			if fraction.MatchString(value) {
				value = strings.TrimSuffix(strings.TrimRight(value, "0"), ".")
			}
			fields[i] = fmt.Sprintf("%s=%q", header[i], value)
		}
		slices.Sort(fields)
		lines = append(lines, strings.Join(fields, " "))
	}
	slices.Sort(lines)
	return lines
}

func difference(got, want []string) string {
	only := func(these, others []string) string {
		lines := slices.DeleteFunc(slices.Clone(these), func(line string) bool { return slices.Contains(others, line) })
		return strings.Join(lines[:min(5, len(lines))], "\n")
	}
	return fmt.Sprintf("%d rows, and MySQL has %d\nnot in MySQL:\n%s\nonly in MySQL:\n%s", len(got), len(want), only(got, want), only(want, got))
}
