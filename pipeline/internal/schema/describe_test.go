package schema

import (
	"cmp"
	"database/sql"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema/ddl"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema/lex"
)

// Tables are compared as lines of text, made from a Table on one side and from
// the server's answers on the other.

func columnLine(c change.Column) string {
	line := fmt.Sprintf("%q %s", c.Name, strconv.Quote(c.Declared))
	for _, word := range []struct {
		text string
		on   bool
	}{{c.Charset, c.Charset != ""}, {"not-null", !c.Nullable}, {"auto", c.AutoIncrement}, {"generated", c.Generated}} {
		if word.on {
			line += " " + word.text
		}
	}
	if c.Default != nil {
		text := *c.Default
		if strings.Contains(c.Declared, "binary") { // MySQL 5.7 stops at a byte that is not UTF-8, and later ones at a zero
			text, _, _ = strings.Cut(strings.ToValidUTF8(text, "?"), "?")
			text, _, _ = strings.Cut(text, "\x00")
		}
		line += fmt.Sprintf(" default=%q", text)
	}
	return line
}

func keyLines(key []string, primary bool, indexes []string) []string {
	slices.Sort(indexes)
	return []string{fmt.Sprintf("key %q primary=%t indexes %q", key, primary, indexes)}
}

func describe(t *Table) []string {
	var lines, key, indexes []string
	for i, column := range t.Columns {
		if !t.isInternal(i) {
			lines = append(lines, columnLine(column))
		}
	}
	for _, i := range t.Key {
		key = append(key, t.Columns[i].Name)
	}
	for _, index := range t.layout.Indexes {
		indexes = append(indexes, index.Name)
	}
	return append(append(lines, keyLines(key, t.KeyIsPrimary, indexes)...), loggedLine(len(t.Columns)))
}

const loggedPrefix = "logged with "

func loggedLine(columns int) string { return loggedPrefix + strconv.Itoa(columns) }

// described returns what information_schema and SHOW INDEX say of a table.
func described(conn *harness.Conn, server Server, name change.TableName) []string {
	var lines []string
	var rowEnd string
	nullable := map[string]bool{}
	for _, row := range conn.Rows(`SELECT COLUMN_NAME, COLUMN_TYPE, CHARACTER_SET_NAME, IS_NULLABLE, EXTRA, COLUMN_DEFAULT, GENERATION_EXPRESSION
		FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ? ORDER BY ORDINAL_POSITION`, name.Database, name.Name) {
		c := change.Column{
			Name: row[0].String, Declared: row[1].String, Charset: row[2].String, Nullable: row[3].String == "YES",
			AutoIncrement: strings.Contains(row[4].String, "auto_increment"), Generated: row[6].String != "",
			Default: shownDefault(server, row[1].String, row[4].String, row[5]),
		}
		switch c.Charset {
		case "utf8":
			c.Charset = "utf8mb3"
		case binary:
			c.Charset = ""
		}
		if row[6].String == "ROW END" {
			rowEnd = c.Name
		}
		lines, nullable[c.Name] = append(lines, columnLine(c)), c.Nullable
	}

	var indexes, key []string
	var keyName string
	parts, unfit := map[string][]string{}, map[string]bool{}
	for _, row := range conn.Rows("SHOW INDEX FROM " + quoted(name)) {
		index, column := row[2].String, row[4]
		if !slices.Contains(indexes, index) {
			indexes = append(indexes, index)
		}
		unfit[index] = unfit[index] || row[1].String != "0" || !column.Valid || nullable[column.String]
		if column.String != cmp.Or(rowEnd, "row_end") {
			parts[index] = append(parts[index], column.String)
		}
	}
	if i := slices.IndexFunc(indexes, func(index string) bool { return !unfit[index] }); i >= 0 {
		keyName, key = indexes[i], parts[indexes[i]]
	}
	return append(lines, keyLines(key, keyName == ddl.Primary, indexes)...)
}

// shownDefault undoes each server's way of showing a default.
func shownDefault(server Server, declared, extra string, shown sql.NullString) *string {
	text := shown.String
	switch {
	case !shown.Valid:
		return nil
	case strings.HasPrefix(strings.ToUpper(text), currentTimestamp):
		return new(currentTimestamp)
	case strings.Contains(extra, "DEFAULT_GENERATED"):
		return nil
	case server.MariaDB && (strings.HasPrefix(text, "'") || strings.HasPrefix(text, "_")):
		s := lex.NewScanner(lex.Dialect{}, text[strings.Index(text, "'"):])
		text = s.Next().Text
	case server.MariaDB && !strings.HasPrefix(text, "b'") && strings.Trim(text, "0123456789.-e") != "":
		return nil
	case (strings.Contains(declared, "binary") || strings.HasPrefix(declared, "enum")) && strings.HasPrefix(text, "0x"):
		bytes, _ := hex.DecodeString(text[2:])
		text = string(bytes)
	}
	if strings.HasSuffix(declared, "zerofill") {
		text = cmp.Or(strings.TrimLeft(text, "0"), "0")
	}
	return new(strings.ToValidUTF8(text, "?"))
}

func quoted(name change.TableName) string {
	return harness.Quote(name.Database) + "." + harness.Quote(name.Name)
}

// differences returns the lines that only one side has. A table that took no
// row has no line on its TABLE_MAP.
func differences(tracked, server []string) string {
	if len(server) > 0 && len(tracked) > 0 && !strings.HasPrefix(server[len(server)-1], loggedPrefix) {
		tracked = tracked[:len(tracked)-1]
	}
	if slices.Equal(tracked, server) {
		return ""
	}
	var text strings.Builder
	for i := range max(len(tracked), len(server)) {
		ours, theirs := strings.Join(tracked[min(i, len(tracked)):min(i+1, len(tracked))], ""), strings.Join(server[min(i, len(server)):min(i+1, len(server))], "")
		if ours != theirs {
			fmt.Fprintf(&text, "\n  tracked: %s\n   server: %s", ours, theirs)
		}
	}
	return text.String()
}
