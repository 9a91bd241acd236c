package integration_test

import (
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// wantStop runs a stream that must stop with all of the given words.
func wantStop(t *testing.T, stream *harness.Stream, words ...string) {
	t.Helper()
	result := stream.Run("run", "--until", "caught-up")
	for _, word := range words {
		if result.Code != 1 || !strings.Contains(result.Stderr, word) {
			t.Fatalf("exit code %d, want 1 and %q:\n%s\n%s", result.Code, word, result.Stderr, strings.Join(dumped(t, stream), "\n"))
		}
	}
}

func TestJSONChangesWithoutTheirDocumentStopTheStream(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		if server.Version == harness.MySQL57 || server.Version == harness.MariaDB {
			t.Skip("the server has no PARTIAL_JSON")
		}
		database := server.NewDatabase(t)
		sql := server.Connect(t, database)
		sql.Exec("CREATE TABLE t (id INT PRIMARY KEY, doc JSON)")
		stream := harness.NewStream(t, server, database+".*")
		stream.ToFile()
		stream.CatchUp()
		sql.Exec(`SET binlog_row_image = MINIMAL, binlog_row_value_options = PARTIAL_JSON;
			INSERT INTO t VALUES (1, '["long enough to be worth a difference", 1]')`)
		stream.CatchUp()
		file, _ := sql.BinlogEnd()
		sql.Exec("UPDATE t SET doc = JSON_SET(doc, '$[1]', 2); INSERT INTO t VALUES (2, NULL)")

		for range 2 { // A restart does not pass it either.
			wantStop(t, stream, file, "(doc) of "+database+".t", "binlog_row_image=FULL", "binlog_row_value_options=''")
		}
		wantRows(t, stream, "c "+database+`.t {"id":1,"doc":"[\"long enough to be worth a difference\", 1]"}`)
	})
}

func TestTableHiddenFromTheUserStopsTheStream(t *testing.T) {
	server := harness.SharedMySQL(t, harness.MySQL84)
	database := server.NewDatabase(t)
	sql, user := server.Connect(t, database), "'"+database+"'"
	sql.Exec("CREATE TABLE t (id INT PRIMARY KEY); CREATE USER " + user + "; GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO " + user)
	t.Cleanup(func() { sql.Exec("DROP USER " + user) })
	stream := harness.NewStream(t, server, database+".*")
	stream.Source["url"] = "mysql://" + database + "@" + server.Addr
	stream.ToFile()
	stream.CatchUp()
	sql.Exec("INSERT INTO t VALUES (1)")

	wantStop(t, stream, "no SELECT", "--reread '"+database+".t'")
	sql.Exec("GRANT SELECT ON t TO " + user)
	mustRun(t, stream, "position", "set", "--reread", database+".t", "--yes")
	stream.CatchUp()
	wantRows(t, stream, "c "+database+`.t {"id":1}`)
}

// Under these modes the server leaves the table's character set out of the statement that it logs.
func TestCreateSelectLoggedWithoutItsCharset(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		modes := []string{"ANSI"}
		if harness.Exhaustive() && (server.Version == harness.MySQL57 || server.Version == harness.MariaDB) {
			modes = append(modes, "NO_TABLE_OPTIONS", "MYSQL323", "MYSQL40", "ORACLE", "POSTGRESQL", "MSSQL", "DB2", "MAXDB")
		}
		for _, mode := range modes {
			t.Run(mode, func(t *testing.T) {
				database := server.NewDatabase(t)
				sql := server.Connect(t, database)
				sql.Exec("ALTER DATABASE " + database + " CHARSET latin1")
				stream := harness.NewStream(t, server, database+".*")
				stream.ToFile()
				stream.CatchUp()
				sql.Exec("SET sql_mode = " + mode)
				sql.Exec("CREATE TABLE numbers SELECT 1 AS n; CREATE TABLE typed (\n  `a` TEXT\n); INSERT INTO typed VALUES ('é')")
				want := []string{"c " + database + `.numbers {"n":1}`, "c " + database + `.typed {"a":"é"}`}
				if server.Version != harness.MySQL57 && server.Version != harness.MariaDB {
					sql.Exec("CREATE TABLE checked (a TEXT) SELECT 'é' AS a; CREATE TABLE labels (a ENUM('я')) CHARSET cp1251 SELECT 'я' AS a")
					want = append(want, "c "+database+`.checked {"a":"é"}`, "c "+database+`.labels {"a":"я"}`)
				}
				sql.Exec("CREATE TABLE t (a VARCHAR(5)) CHARSET cp1251 SELECT 'я' AS a")
				sql.Exec("CREATE INDEX later ON t (a)") // or the stream would read the definition by itself

				wantStop(t, stream, "--reread '"+database+".t'")
				mustRun(t, stream, "position", "set", "--reread", database+".t", "--yes")
				stream.CatchUp()
				wantRows(t, stream, append(want, "c "+database+`.t {"a":"я"}`)...)
			})
		}
	})
}

// Binlog files do not say that their server ignores the case of names.
func TestFilesOfAServerWithLowerCaseTableNames(t *testing.T) {
	t.Parallel()
	server := harness.StartMySQL(t, harness.MySQL84, harness.MySQLOptions{Flags: []string{"--lower-case-table-names=1"}})
	server.Connect(t, "").Exec("CREATE DATABASE shop; USE shop; CREATE TABLE orders (a INT); INSERT INTO orders VALUES (1);" +
		"ALTER TABLE Orders CHANGE a b INT; INSERT INTO orders VALUES (2); FLUSH BINARY LOGS")
	stream := harness.NewStream(t, server.MySQL, "shop.*")
	stream.Source["url"], stream.Source["start"] = "file://"+server.DataDir, "earliest"
	stream.ToFile()
	wantStop(t, stream, "shop.Orders", "lower_case_table_names")
	wantRows(t, stream, `c shop.orders {"a":1}`)

	stream = harness.NewStream(t, server.MySQL, "shop.*")
	stream.Source["url"], stream.Source["start"] = "file://"+server.DataDir+"?lower_case_table_names=1", "earliest"
	stream.ToFile()
	stream.CatchUp()
	wantRows(t, stream, `c shop.orders {"a":1}`, `c shop.orders {"b":2}`)
}
