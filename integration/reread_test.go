package integration_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// unlogged is DDL that the stream never sees.
func unlogged(ddl string) string { return "SET sql_log_bin = 0; " + ddl + "; SET sql_log_bin = 1; " }

// notUnderstood is a clause of ALTER TABLE that servers take and the tracker refuses.
var notUnderstood = "ADD CHECK (" + strings.Repeat("(", 1001) + "1 = 1" + strings.Repeat(")", 1002)

// startedStream returns a stream of a new database, which has started after some SQL.
func startedStream(t *testing.T, server *harness.MySQL, tables, before string) (*harness.Stream, *harness.Conn, string) {
	database := server.NewDatabase(t)
	sql := server.Connect(t, database)
	sql.Exec(before)
	stream := harness.NewStream(t, server, database+"."+tables)
	stream.ToFile()
	stream.CatchUp()
	return stream, sql, database
}

func TestDefinitionsAreReadAgainWhereThatIsSafe(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		stream, sql, database := startedStream(t, server, "*", "CREATE TABLE wider (a INT); CREATE TABLE odd (a INT); CREATE TABLE hidden (a INT);"+
			"CREATE TABLE other (a INT); CREATE TABLE labels (e ENUM('a', '🍎', '?')) CHARSET utf8mb4")
		var want []string
		insert := func(table, values, row string) {
			sql.Exec("INSERT INTO " + table + " VALUES (" + values + ")")
			want = append(want, "c "+database+"."+table+" "+row)
		}
		sql.Exec(unlogged("ALTER TABLE wider ADD b INT FIRST; CREATE TABLE unseen (c INT UNSIGNED)"))
		insert("wider", "1, 2", `{"b":1,"a":2}`)
		insert("unseen", "4000000000", `{"c":4000000000}`)
		insert("labels", "1", `{"e":"a"}`)
		insert("labels", "2", `{"e":"🍎"}`)
		insert("labels", "3", `{"e":"?"}`)
		sql.Exec("ALTER TABLE odd " + notUnderstood + ", CHANGE a b INT")
		insert("odd", "1", `{"b":1}`)
		sql.Exec("CREATE TEMPORARY TABLE model (a TEXT) CHARSET cp1251; CREATE TABLE twin LIKE model; DROP TEMPORARY TABLE model")
		insert("twin", "'я'", `{"a":"я"}`)
		sql.Exec("CREATE VIEW viewed AS SELECT 1 AS v; CREATE TABLE IF NOT EXISTS viewed (a INT); DROP VIEW viewed; CREATE TABLE IF NOT EXISTS viewed (b INT)")
		insert("viewed", "1", `{"b":1}`)
		sql.Exec("SET binlog_format = STATEMENT; CREATE TEMPORARY TABLE hidden (a INT); ALTER TABLE hidden CHANGE a b INT; DROP TEMPORARY TABLE hidden")
		sql.Exec("SET binlog_format = ROW")
		insert("hidden", "1", `{"a":1}`)
		if server.Version == harness.MariaDB {
			sql.Exec("SET sql_mode = NO_BACKSLASH_ESCAPES")
			sql.Exec(`SET STATEMENT sql_mode = '' FOR CREATE TABLE slashed (e ENUM('a\b'))`)
			insert("slashed", "1", `{"e":"a\\b"}`)
		}
		sql.Exec("ALTER TABLE other ADD b INT; TRUNCATE wider; CREATE TABLE IF NOT EXISTS wider (z INT); FLUSH BINARY LOGS") // none of which invalidates the proof

		process := stream.Start("--until", "caught-up")
		if code := process.Wait(); code != 0 || !strings.Contains(process.Log(), "read the table's definition from the server") {
			t.Fatalf("exit code %d", code)
		}
		insert("unseen", "1", `{"c":1}`)
		sql.Exec("DROP TABLE unseen") // so only the checkpoint has its definition
		stream.CatchUp()
		wantRows(t, stream, want...)
	})
}

func TestLaterDDLForbidsReadingAgain(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		stream, sql, database := startedStream(t, server, "*", "CREATE TABLE t (a INT); CREATE TABLE first (a INT)")
		sql.Exec(unlogged("ALTER TABLE t ADD b INT; ALTER TABLE first ADD b INT") + "INSERT INTO first VALUES (1, 2); INSERT INTO t VALUES (1, 2);" +
			"FLUSH BINARY LOGS; ALTER TABLE t MODIFY b INT FIRST")
		wantStop(t, stream, "the binlog has 2 columns, but the definition has 1", "later DDL may have changed the table")
		wantRows(t, stream, "c "+database+`.first {"a":1,"b":2}`)
	})
}

func TestMasksSurviveReadingAgain(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		stream, sql, database := maskedCards(t, server)
		stream.Source["tables"] = database + ".t*"
		sql.Exec("ALTER TABLE t " + notUnderstood + ", CHANGE card note VARCHAR(20), CHANGE note card VARCHAR(20), ADD city TEXT")
		sql.Exec("INSERT INTO t (id, note, city) VALUES (1, 'private', 'Oslo')")
		stream.CatchUp()

		sql.Exec(unlogged("RENAME TABLE t TO t2") + "INSERT INTO t2 (id, note) VALUES (2, 'private')")
		wantStop(t, stream, "may hold the values of")
		expectProtected(t, stream.Dumped(), "Oslo")

		stream, sql, _ = maskedCards(t, server)
		sql.Exec(unlogged("ALTER TABLE t CHANGE card pan TEXT") + "INSERT INTO t (id, pan) VALUES (1, 'private')")
		wantStop(t, stream, "t.pan may hold the values of")
		expectProtected(t, stream.Dumped())
	})
}

// With many tables, an uncaptured table's definition is read only once it becomes captured.
func TestTablesThatTheStartDidNotRead(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		create := "CREATE TABLE t (a INT); CREATE TABLE _t_gho (ghost INT); CREATE TABLE staged (b INT);" +
			"CREATE TABLE later (id INT PRIMARY KEY); INSERT INTO later VALUES (7)"
		for i := range 300 {
			create += fmt.Sprintf("; CREATE TABLE other%d (a INT) ENGINE=MEMORY", i)
		}
		stream, sql, database := startedStream(t, server, "t", create)
		sql.Exec("RENAME TABLE t TO _t_del, _t_gho TO t; INSERT INTO t VALUES (1); RENAME TABLE t TO retired, staged TO t; INSERT INTO t VALUES (2)")
		sql.Exec("SET binlog_format = STATEMENT; INSERT INTO other0 VALUES (1); SET binlog_format = ROW") // which is no view of t
		process := stream.Start("--until", "caught-up")
		if code := process.Wait(); code != 0 || strings.Count(process.Log(), "it was not captured at the start") != 1 {
			t.Fatalf("exit code %d, want 0 and one table read late", code)
		}
		stream.Source["tables"] = []string{database + ".t", database + ".later"}
		mustRun(t, stream, "snapshot", database+".later")
		stream.CatchUp()
		wantRows(t, stream, "c "+database+`.t {"ghost":1}`, "c "+database+`.t {"b":2}`, "r "+database+`.later {"id":7}`)
	})
}

// A lock keeps the start from reading a definition, and meanwhile the source moves on.
func TestLatestIsTheMomentOfTheLaunch(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		database := server.NewDatabase(t)
		sql, locker := server.Connect(t, database), server.Connect(t, database)
		sql.Exec("CREATE TABLE t (a INT); CREATE TABLE t_slow (f FLOAT DEFAULT 0.1); CREATE TABLE t_altered (a INT); CREATE TABLE other (a INT)")
		locker.Exec("LOCK TABLES t_slow WRITE")
		stream := harness.NewStream(t, server, database+".t*")
		stream.ToFile()
		process := stream.Start("--until", "caught-up")
		harness.Eventually(t, "the start to wait", func() bool {
			return sql.Value("SELECT COUNT(*) FROM information_schema.processlist WHERE info LIKE ?", "SELECT DEFAULT%"+database+"%") != "0"
		})
		sql.Exec("INSERT INTO t VALUES (1); ALTER TABLE other ADD b INT; ALTER TABLE t_altered ADD b INT; INSERT INTO t_altered VALUES (2, 3)")
		locker.Exec("UNLOCK TABLES")
		if code := process.Wait(); code != 0 {
			t.Fatalf("exit code %d", code)
		}
		wantRows(t, stream, "c "+database+`.t {"a":1}`, "c "+database+`.t_altered {"a":2,"b":3}`)
	})
}
