package integration_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// dumped returns "op database.table image" for each message, with the SQL for the image of DDL.
func dumped(t *testing.T, stream *harness.Stream) (lines []string) {
	t.Helper()
	for _, value := range stream.Dumped() {
		var m struct {
			Op, SQL string
			After   json.RawMessage
			Source  struct{ DB, Table string }
		}
		if err := json.Unmarshal(value, &m); err != nil {
			t.Fatal(err)
		}
		lines = append(lines, fmt.Sprintf("%s %s.%s %s%s", m.Op, m.Source.DB, m.Source.Table, m.SQL, m.After))
	}
	return lines
}

func wantRows(t *testing.T, stream *harness.Stream, want ...string) {
	t.Helper()
	got := slices.DeleteFunc(dumped(t, stream), func(line string) bool { return strings.HasPrefix(line, "ddl ") })
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// Applications run CREATE ... IF NOT EXISTS at every start.
func TestStartInThePastBeforeConditionalCreates(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		old := server.NewDatabase(t)
		sql := server.Connect(t, old)
		young, remade := old+"_young", old+"_remade"
		t.Cleanup(func() { sql.Exec("DROP DATABASE " + young + "; DROP DATABASE " + remade) })
		sql.Exec("CREATE TABLE kept (id INT UNSIGNED); CREATE DATABASE " + remade + "; CREATE TABLE " + remade + ".t (before_drop INT)")
		file, offset := sql.BinlogEnd()
		sql.Exec(strings.NewReplacer("OLD", old, "YOUNG", young, "REMADE", remade).Replace(`
			CREATE DATABASE IF NOT EXISTS OLD CHARSET cp1251; CREATE TABLE IF NOT EXISTS kept (other INT); INSERT INTO kept VALUES (4000000000);
			CREATE TABLE named (name VARCHAR(5)); INSERT INTO named VALUES ('é');
			CREATE DATABASE YOUNG; CREATE TABLE IF NOT EXISTS YOUNG.t (a INT); INSERT INTO YOUNG.t VALUES (1); ALTER TABLE YOUNG.t CHANGE a b INT;
			FLUSH BINARY LOGS`))
		stream := harness.NewStream(t, server, old+"*.*")
		stream.Source["start"] = fmt.Sprintf("%s:%d", file, offset)
		stream.ToFile()
		stream.CatchUp()
		wantRows(t, stream, "c "+old+`.kept {"id":4000000000}`, "c "+old+`.named {"name":"é"}`, "c "+young+`.t {"a":1}`)

		// No statement but the conditional one names this table, and yet the current definition is
		// not the row's.
		file, offset = sql.BinlogEnd()
		sql.Exec(strings.ReplaceAll("INSERT INTO R_.t VALUES (1); DROP DATABASE R_; CREATE DATABASE R_; CREATE TABLE IF NOT EXISTS R_.t (after_drop INT)", "R_", remade))
		stream = harness.NewStream(t, server, old+"*.*")
		stream.Source["start"] = fmt.Sprintf("%s:%d", file, offset)
		stream.ToFile()
		if result := stream.Run("run", "--until", "caught-up"); result.Code != 1 || !strings.Contains(result.Stderr, "DDL has changed it since") {
			t.Errorf("exit code %d: %s", result.Code, result.Stderr)
		}
	})
}

func TestLowerCaseTableNames(t *testing.T) {
	for _, version := range harness.Versions() {
		t.Run(string(version), func(t *testing.T) {
			server := harness.StartMySQL(t, version, harness.MySQLOptions{Flags: []string{"--lower-case-table-names=1"}})
			sql := server.Connect(t, "")
			sql.Exec("CREATE DATABASE Shop CHARSET cp1251; USE SHOP; CREATE TABLE Orders (Id INT PRIMARY KEY); INSERT INTO ORDERS VALUES (1)")
			stream := harness.NewStream(t, server.MySQL, "ShoP.*")
			stream.Source["start"] = "snapshot"
			stream.ToFile()
			stream.CatchUp()

			sql.Exec("ALTER TABLE sHOP.ORDERs ADD Note VARCHAR(5); INSERT INTO orders VALUES (2, 'я'); CREATE TABLE Ghost LIKE SHOP.ORDERS;" +
				"ALTER TABLE GHOST ADD U INT UNSIGNED FIRST; RENAME TABLE Orders TO Old, gHost TO SHOP.OrDers; DROP TABLE OLD;" +
				"INSERT INTO Orders VALUES (4000000000, 3, 'ю')")
			want := []string{
				`r shop.orders {"Id":1}`, `c shop.orders {"Id":2,"Note":"я"}`, `c shop.orders {"U":4000000000,"Id":3,"Note":"ю"}`,
			}
			// The server's idea of lower case is older than Go's.
			for _, name := range []string{"ÄÖÜ", "ЗАКАЗ", "ΟΔΟΣ", "İL", "STRAẞE", "ԀԐ", "ႠႡ", "ᎠᎡ", "Ⅻ", "ǅ", "ＡＢ"} {
				sql.Exec(fmt.Sprintf("CREATE TABLE %[1]s (a INT); ALTER TABLE %[1]s CHANGE a b INT COMMENT 'latest'; INSERT INTO %[1]s VALUES (1)", harness.Quote(name)))
				stored := sql.Value("SELECT table_name FROM information_schema.columns WHERE table_schema = 'shop' AND column_comment = 'latest'")
				sql.Exec("DROP TABLE " + harness.Quote(name))
				want = append(want, "c shop."+stored+` {"b":1}`)
			}
			stream.CatchUp()
			mustRun(t, stream, "snapshot", "SHOP.Orders")
			stream.CatchUp()
			wantRows(t, stream, append(want, `r shop.orders {"U":4000000000,"Id":3,"Note":"ю"}`)...)
		})
	}
}

// The server logs a statement for such a table when it is first opened.
func TestMemoryTableEmptiedByARestart(t *testing.T) {
	for _, version := range harness.Versions() {
		t.Run(string(version), func(t *testing.T) {
			server := harness.StartMySQL(t, version, harness.MySQLOptions{})
			server.Connect(t, "").Exec("CREATE DATABASE d; CREATE TABLE d.t (id INT PRIMARY KEY) ENGINE=MEMORY; INSERT INTO d.t VALUES (1)")
			stream := harness.NewStream(t, server.MySQL, "d.*")
			stream.ToFile()
			stream.CatchUp()
			server.Restart(t)
			server.Connect(t, "").Exec("INSERT INTO d.t VALUES (2)")
			stream.CatchUp()
			if got := dumped(t, stream); len(got) != 2 || !strings.HasPrefix(got[0], "ddl d.t ") || got[1] != `c d.t {"id":2}` {
				t.Errorf("got %q, want the emptying and the row", got)
			}
		})
	}
}

// pt-table-checksum logs statements on purpose, which read captured tables and write its own.
func TestChecksumsLoggedAsStatementsPass(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		database := server.NewDatabase(t)
		sql := server.Connect(t, database)
		sql.Exec("CREATE TABLE t (id INT PRIMARY KEY, a TEXT); CREATE TABLE checksums (tbl CHAR(9) PRIMARY KEY, cnt INT, crc CHAR(40))")
		stream := harness.NewStream(t, server, database+".t")
		stream.ToFile()
		stream.CatchUp()
		server.Connect(t, database).Exec("SET binlog_format = STATEMENT; REPLACE INTO `checksums` (tbl, cnt, crc) SELECT 't', COUNT(*) AS cnt, " +
			"COALESCE(LOWER(CONV(BIT_XOR(CAST(CRC32(CONCAT_WS('#', `id`, convert(`a` using utf8mb4), CONCAT(ISNULL(`a`)))) AS UNSIGNED)), 10, 16)), 0) AS crc " +
			"FROM `t` FORCE INDEX(`PRIMARY`) WHERE ((`id` >= '1')) AND ((`id` <= '1000')) /*checksum chunk*/")
		sql.Exec("INSERT INTO t VALUES (1, 'a')")
		stream.CatchUp()
		wantRows(t, stream, "c "+database+`.t {"id":1,"a":"a"}`)
	})
}

// Frameworks set a savepoint of a new name around each row, and no server logs their release.
func TestASavepointForEveryRow(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		database := server.NewDatabase(t)
		sql := server.Connect(t, database)
		sql.Exec("CREATE TABLE t (n INT PRIMARY KEY, v INT); CREATE TEMPORARY TABLE marker (n INT) ENGINE=MyISAM; INSERT INTO marker VALUES (0)")
		stream := harness.NewStream(t, server, database+".t")
		stream.Pipeline["buffer"] = "256KiB" // most savepoints go to disk
		stream.ToFile()
		stream.CatchUp()

		// The temporary table keeps the undone rows in the binlog.
		const undo = "UPDATE t, marker SET t.v = -1, marker.n = marker.n + 1 WHERE t.n = 0; ROLLBACK TO "
		script := []string{"BEGIN"}
		for n := range 3000 {
			script = append(script, fmt.Sprintf("SAVEPOINT s%[1]d; INSERT INTO t VALUES (%[1]d, 0)", n))
			switch {
			case n == 2000:
				script = append(script, undo+"s500")
			case n%100 == 99:
				script = append(script, fmt.Sprintf("%ss%d", undo, n))
			case n != 500:
				script = append(script, fmt.Sprintf("RELEASE SAVEPOINT s%d", n))
			}
		}
		sql.Exec(strings.Join(append(script, "COMMIT"), ";"))
		stream.CatchUp()
		equalsTable(t, sql, stream.Dumped(), "t", 0)
	})
}
