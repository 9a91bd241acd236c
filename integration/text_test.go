package integration_test

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// Outside strict mode, MySQL shortens a TEXT with no regard for where characters end.
func TestCharactersCutInTwo(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		database := server.NewDatabase(t)
		sql := server.Connect(t, database)
		var sets, columns, shorter, values []string
		for _, row := range sql.Rows("SELECT character_set_name FROM information_schema.character_sets WHERE maxlen > 1") {
			set := row[0].String
			sets, values = append(sets, set), append(values, "@text")
			columns = append(columns, fmt.Sprintf("%[1]s TEXT CHARSET %[1]s", set))
			shorter = append(shorter, fmt.Sprintf("MODIFY %[1]s TINYTEXT CHARSET %[1]s", set))
		}
		sql.Exec("SET sql_mode = ''; CREATE TABLE t (id INT PRIMARY KEY AUTO_INCREMENT, n INT, " + strings.Join(columns, ", ") + ")")
		for _, character := range []string{"é", "中", "丂", "ｱ", "😀"} {
			for shift := range 4 {
				// MySQL 5.7 keeps the length modulo 256, and later versions 255 bytes.
				sql.Exec("SET @text = CONVERT(? USING utf8mb4)", strings.Repeat("a", shift)+strings.Repeat(character, 130))
				sql.Exec("INSERT INTO t VALUES (NULL, 0, " + strings.Join(values, ", ") + ")")
			}
		}
		sql.Exec("ALTER TABLE t " + strings.Join(shorter, ", "))

		// SELECT converts all but utf8mb4, whose broken bytes it hands on and no message can hold.
		list := strings.Replace(strings.Join(sets, ", "), "utf8mb4", "CONVERT(utf8mb4 USING utf32)", 1)
		wantSelectedText(t, server, database, sets, sql.Rows("SELECT "+list+" FROM t ORDER BY id"))
	})
}

// Outside strict mode, MySQL 5.7 stores the 64th member for a second unknown one.
func TestSetsWithUnknownMembers(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		database := server.NewDatabase(t)
		sql := server.Connect(t, database)
		var labels []string
		for i := range 64 {
			labels = append(labels, fmt.Sprintf("'v%d'", i))
		}
		sql.Exec(fmt.Sprintf("SET sql_mode = ''; CREATE TABLE t (id INT PRIMARY KEY, n INT, a SET(%s), b SET(%s), c SET(%s))",
			strings.Join(labels[:33], ","), strings.Join(labels[:63], ","), strings.Join(labels, ",")))
		sql.Exec("INSERT INTO t VALUES (1, 0, 'x,y', 'x,y', 'x,y'), (2, 0, 'v32,x,y', 'v62,x,y', 'v0,v63')")
		wantSelectedText(t, server, database, []string{"a", "b", "c"}, sql.Rows("SELECT a, b, c FROM t ORDER BY id"))
	})
}

// wantSelectedText compares a snapshot of table t, and an update of each row's n, with a SELECT.
func wantSelectedText(t *testing.T, server *harness.MySQL, database string, columns []string, selected [][]sql.NullString) {
	t.Helper()
	stream := harness.NewStream(t, server, database+".t")
	stream.Source["start"] = "snapshot"
	stream.ToFile()
	stream.CatchUp()
	server.Connect(t, database).Exec("UPDATE t SET n = 1 ORDER BY id")
	stream.CatchUp()

	messages := stream.Dumped()
	if len(messages) != 2*len(selected) {
		t.Fatalf("%d messages, want a copy and an update for each of %d rows", len(messages), len(selected))
	}
	for i, message := range messages {
		var m struct {
			Op    string
			After map[string]any
		}
		if err := json.Unmarshal(message, &m); err != nil || !utf8.Valid(message) {
			t.Fatalf("message %d is no JSON in UTF-8: %v", i, err)
		}
		for j, want := range selected[i%len(selected)] {
			if got := m.After[columns[j]]; got != want.String {
				t.Errorf("%q message of row %v: %s is %q, SELECT gives %q", m.Op, m.After["id"], columns[j], got, want.String)
			}
		}
	}
}
