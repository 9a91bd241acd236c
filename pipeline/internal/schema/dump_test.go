package schema

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Each dump has a table, a view, and a procedure and a trigger with DDL and semicolons in them.
func TestLoadDump(t *testing.T) {
	orders := change.TableName{Database: "schema_shop", Name: "orders"}
	for file, server := range map[string]Server{"5.7": {Version: 50720}, "8.4": mysql84, "mariadb": mariaDB} {
		data, err := os.ReadFile("testdata/dumps/" + file + ".sql")
		if err != nil {
			t.Fatal(err)
		}
		text := string(data)
		for form, text := range map[string]string{
			"as made":    text,
			"BOM, CRLF":  "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n"),
			"UTF-16":     toBytes("utf16le", "\uFEFF"+text),
			"glued $$":   strings.NewReplacer("DELIMITER ;;", "delimiter $$", "END ;;", "END$$", "*/;;", "*/$$").Replace(text),
			"ANSI quote": strings.ReplaceAll(text, "`", `"`),
		} {
			t.Run(file+" "+form, func(t *testing.T) {
				tracker := NewTracker(server, nil)
				if err := tracker.LoadDump(strings.NewReader(text)); err != nil {
					t.Fatal(err)
				}
				if names := slices.Collect(tracker.Names()); !slices.Equal(names, []change.TableName{orders}) {
					t.Errorf("tables %v", names)
				}
				table := known(t, tracker, orders)
				if note := table.Columns[1]; *note.Default != "a;b" || note.Charset != "latin1" || table.Columns[2].Name != "größe" ||
					!slices.Equal(table.Doubtful, []Label{{2, 1}}) {
					t.Errorf("%+v", table)
				}
			})
		}
	}
}

func TestLoadDumpRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"\nCREATE TABLE t (a INT);":             "line 2: cannot tell what a CREATE TABLE statement names: no database is selected for table \"t\": add a line USE",
		"USE d;\nCREATE TABLE t (a INT, `b":     "truncated",
		"USE d;\nCREATE TABLE t (a INT, b TEXT": "truncated",
		"name,price\n":                          "defines no table",
	} {
		if err := NewTracker(mysql84, nil).LoadDump(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: error %v, want %q", text, err, want)
		}
	}
}
