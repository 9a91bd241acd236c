package integration_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// hidingSession returns a session whose temporary table hides t, and which logs what it does to that.
func hidingSession(t *testing.T, server *harness.MySQL, database string) *harness.Conn {
	session := server.Connect(t, database)
	session.Exec("SET binlog_format = STATEMENT; CREATE TEMPORARY TABLE t (a INT, b INT)")
	return session
}

// rebuild is a procedure whose DDL looks as if it were about temporary tables. Its last statement
// keeps the stream from asking the server.
const rebuild = "CREATE PROCEDURE rebuild() BEGIN CREATE TEMPORARY TABLE work (n INT); INSERT INTO work VALUES (1); " +
	"CREATE TABLE stage LIKE t; INSERT INTO stage VALUES (1, 2); DROP TABLE stage; END"

func TestAlterOfATemporaryTableFromBeforeTheStart(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		database := server.NewDatabase(t)
		sql := server.Connect(t, database)
		sql.Exec("CREATE TABLE t (a INT, b INT); CREATE TABLE u (x INT, y INT)")
		first, second, third := hidingSession(t, server, database), hidingSession(t, server, database), hidingSession(t, server, database)
		stream := harness.NewStream(t, server, database+".*")
		stream.ToFile()
		stream.CatchUp()

		first.Exec("ALTER TABLE t ADD c INT; ALTER TABLE t DROP a") // which ends in the first shape
		sql.Exec("INSERT INTO t VALUES (1, 2)")
		stream.CatchUp()
		second.Exec("ALTER TABLE t RENAME u")
		sql.Exec("INSERT INTO t VALUES (3, 4); INSERT INTO u VALUES (5, 6)")
		stream.CatchUp()
		third.Exec("ALTER TABLE t CHANGE a z INT")
		sql.Exec("INSERT INTO t VALUES (7, 8); ALTER TABLE t ADD later INT")
		wantStop(t, stream, "temporary table of the same name", "later DDL may have changed the table")
		wantRows(t, stream, "c "+database+`.t {"a":1,"b":2}`, "c "+database+`.t {"a":3,"b":4}`, "c "+database+`.u {"x":5,"y":6}`)
	})
}

func TestCreateLikeATemporaryTable(t *testing.T) {
	// Each returns a session in which a temporary table hides t, and calls start on the way.
	sessions := map[string]func(t *testing.T, server *harness.MySQL, database string, start func()) *harness.Conn{
		"from before the start": func(t *testing.T, server *harness.MySQL, database string, start func()) *harness.Conn {
			server.Connect(t, database).Exec("CREATE TABLE t (x INT, y INT)")
			defer start()
			return hidingSession(t, server, database)
		},
		"older than the permanent one": func(t *testing.T, server *harness.MySQL, database string, start func()) *harness.Conn {
			start()
			defer server.Connect(t, database).Exec("CREATE TABLE t (x INT, y INT)")
			return hidingSession(t, server, database)
		},
	}
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		for name, newSession := range sessions {
			t.Run(name, func(t *testing.T) {
				database := server.NewDatabase(t)
				sql, stream := server.Connect(t, database), harness.NewStream(t, server, database+".*")
				stream.ToFile()
				hider := newSession(t, server, database, stream.CatchUp)

				hider.Exec("CREATE TABLE u LIKE t; CREATE TABLE v LIKE t")
				stream.CatchUp()
				sql.Exec("INSERT INTO u VALUES (1, 2); INSERT INTO v VALUES (3, 4); ALTER TABLE v ADD later INT")
				wantStop(t, stream, "temporary table of the same name", "later DDL may have changed the table")
				wantRows(t, stream, "c "+database+`.u {"a":1,"b":2}`)
			})
		}
	})
}

// Under MIXED, a session may stop logging its temporary tables at any statement.
func TestTemporaryTablesOfALaterMixedSession(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		stream, sql, database := startedStream(t, server, "*", "CREATE TABLE t (x INT, y INT)")
		server.Connect(t, database).Exec("SET binlog_format = MIXED; CREATE TEMPORARY TABLE t SELECT 1 AS a, LENGTH(UUID()) AS c; " +
			"ALTER TABLE t CHANGE c b INT; CREATE TABLE u LIKE t")
		sql.Exec("INSERT INTO t VALUES (1, 2); INSERT INTO u VALUES (3, 4); DROP TABLE t, u")
		stream.CatchUp()
		wantRows(t, stream, "c "+database+`.t {"x":1,"y":2}`, "c "+database+`.u {"a":3,"b":4}`)
	})
}

func TestAssumingNoShadowingLetsAnEarlierSessionPass(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		stream, earlier, database := startedStream(t, server, "*", "CREATE TABLE t (x INT, y INT); CREATE TABLE m (a INT) ENGINE = MyISAM; "+rebuild)
		earlier.Exec("CREATE PROCEDURE migrate() BEGIN CREATE TEMPORARY TABLE more (n INT); INSERT INTO more VALUES (1); " +
			"ALTER TABLE m ADD b INT; ALTER TABLE m ADD c INT; ALTER TABLE m ADD d INT; ALTER TABLE m ADD e INT; END")
		earlier.Exec("CALL migrate(); CALL rebuild(); INSERT INTO m VALUES (1, 2, 3, 4, 5)")
		earlier.Exec("ALTER TABLE m ADD f INT")
		wantStop(t, stream, "temporary table of the same name", "source.assume_no_shadowing")
		stream.Source["assume_no_shadowing"] = true
		stream.CatchUp()
		delete(stream.Source, "assume_no_shadowing")
		earlier.Exec("INSERT INTO m VALUES (1, 2, 3, 4, 5, 6); DROP TABLE m")
		stream.CatchUp()
		const row = `.m {"a":1,"b":2,"c":3,"d":4,"e":5`
		wantRows(t, stream, "c "+database+`.stage {"x":1,"y":2}`, "c "+database+row+"}", "c "+database+row+`,"f":6}`)
	})
}

// A reset marks the first file as if the server had started.
func TestATemporaryTableOutlivesAResetOfTheBinlog(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, shared *harness.MySQL) {
		server := harness.StartMySQL(t, shared.Version, harness.MySQLOptions{})
		database := server.NewDatabase(t)
		sql, hider := server.Connect(t, database), hidingSession(t, server.MySQL, database)
		if shared.Version == harness.MySQL84 || shared.Version == harness.MySQL96 {
			sql.Exec("RESET BINARY LOGS AND GTIDS")
		} else {
			sql.Exec("RESET MASTER")
		}
		sql.Exec("CREATE TABLE t (x INT, y INT); INSERT INTO t VALUES (1, 2)")
		hider.Exec("CREATE TABLE u LIKE t")
		sql.Exec("INSERT INTO u VALUES (3, 4); DROP TABLE u; FLUSH BINARY LOGS")
		for _, source := range []harness.Keys{{}, {"url": "file://" + server.DataDir}} {
			stream := harness.NewStream(t, server.MySQL, database+".*")
			maps.Copy(stream.Source, source)
			stream.Source["start"] = "earliest"
			stream.ToFile()
			wantStop(t, stream, "temporary table of the same name")
			wantRows(t, stream, "c "+database+`.t {"x":1,"y":2}`)
		}
	})
}

func TestReplicatedDDLAndARestartLeaveNoDoubtOfTemporaryTables(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, shared *harness.MySQL) {
		primary := harness.StartMySQL(t, shared.Version, harness.MySQLOptions{})
		replica := harness.StartMySQL(t, shared.Version, harness.MySQLOptions{ReplicaOf: primary})
		database := primary.NewDatabase(t)
		sql := primary.Connect(t, database)
		sql.Exec("CREATE TABLE t (x INT, y INT); " + rebuild)
		hider := hidingSession(t, primary.MySQL, database)
		replica.AwaitReplication(t, primary)
		for range 100 { // so that thread ids are lower after the restart
			replica.Connect(t, "").Close()
		}
		stream := harness.NewStream(t, replica.MySQL, database+".*")
		stream.ToFile()
		stream.CatchUp()
		file, offset := replica.Connect(t, "").BinlogEnd()

		hider.Exec("CREATE TABLE u LIKE t; DROP TABLE t")
		sql.Exec("INSERT INTO u VALUES (3, 4); DROP TABLE u; CALL rebuild()")
		replica.AwaitReplication(t, primary)
		replica.Promote(t)
		replica.Connect(t, database).Exec("CALL rebuild()")
		replica.Kill()
		replica.Restart(t)
		pooled := replica.Connect(t, database)
		stream.CatchUp()
		pooled.Exec("CALL rebuild()")
		stream.CatchUp()
		mustRun(t, stream, "position", "set", fmt.Sprintf("%s:%d", file, offset), "--yes")
		stream.CatchUp()
		staged := "c " + database + `.stage {"x":1,"y":2}`
		wantRows(t, stream, slices.Repeat([]string{"c " + database + `.u {"a":3,"b":4}`, staged, staged, staged}, 2)...)
	})
}

// MySQL renames the permanent tables instead, so SELECT says what is right.
func TestRenameOfTemporaryTablesThatHideOthers(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		stream, sql, database := startedStream(t, server, "*", "CREATE TABLE t (a INT PRIMARY KEY); CREATE TABLE u (b INT UNSIGNED PRIMARY KEY)")
		hider := server.Connect(t, database)
		hider.Exec("CREATE TEMPORARY TABLE t (x INT); CREATE TEMPORARY TABLE u (y INT)")
		row := func(op, value string) string {
			return op + " " + database + `.t {"` + sql.Value("SHOW COLUMNS FROM t") + `":` + value + "}"
		}
		const swap = "RENAME TABLE t TO v, u TO t, v TO u"

		hider.Exec(swap)
		sql.Exec("INSERT INTO t VALUES (1)")
		want := []string{row("c", "1")}
		stream.CatchUp()

		hider.Exec("RENAME TABLE t TO v")
		stream.CatchUp()
		hider.Exec("RENAME TABLE u TO t; RENAME TABLE v TO u")
		sql.Exec("INSERT INTO t VALUES (2); INSERT INTO u VALUES (3)")
		want = append(want, row("c", "2"), "c "+database+`.u {"b":3}`)
		stream.CatchUp()

		if server.Version == harness.MariaDB {
			hider.Exec(swap)
			mustRun(t, stream, "snapshot", database+".t")
			stream.CatchUp()
			want = append(want, row("r", "1"), row("r", "2"))

			sql.Exec("INSERT INTO u VALUES (4); ALTER TABLE u ADD later INT")
			wantStop(t, stream, "temporary table of the same name", "later DDL may have changed the table")
		}
		wantRows(t, stream, want...)
	})
}

// Each statement here may have been about a temporary table, and later DDL forbids asking the server.
func TestDDLThatOnlyLooksTemporaryDoesNotStopAStreamThatIsBehind(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		stream, _, database := startedStream(t, server, "t", "CREATE TABLE t (a INT)")
		sql := server.Connect(t, database)
		sql.Exec("CREATE PROCEDURE widen() BEGIN CREATE TEMPORARY TABLE work (n INT); INSERT INTO work VALUES (1); " +
			"ALTER TABLE t ADD b INT; ALTER TABLE t ADD KEY (b); END")
		sql.Exec("CALL widen(); INSERT INTO t VALUES (1, 2)")
		sql.Exec("CREATE TABLE next LIKE t; RENAME TABLE t TO old, next TO t; DROP TABLE old; INSERT INTO t VALUES (3, 4)")
		sql.Exec("CREATE PROCEDURE rebuild() BEGIN CREATE TEMPORARY TABLE more (n INT); INSERT INTO more VALUES (1); " +
			"CREATE TABLE next LIKE t; DROP TABLE t; ALTER TABLE next RENAME t; DROP TEMPORARY TABLE more; END")
		sql.Exec("CALL rebuild(); INSERT INTO t VALUES (8, 9)")
		sql.Exec("CREATE TABLE _t_new LIKE t; ALTER TABLE _t_new MODIFY a INT UNSIGNED; RENAME TABLE t TO _t_old, _t_new TO t")
		sql.Exec("INSERT INTO t VALUES (4000000000, 5)")
		sql.Exec("CREATE TABLE next (x INT, y INT); RENAME TABLE t TO old; DROP TABLE old; RENAME TABLE next TO t; INSERT INTO t VALUES (6, 7)")
		sql.Exec("DROP TABLE t")
		stream.CatchUp()
		prefix := "c " + database + ".t "
		wantRows(t, stream, prefix+`{"a":1,"b":2}`, prefix+`{"a":3,"b":4}`, prefix+`{"a":8,"b":9}`, prefix+`{"a":4000000000,"b":5}`, prefix+`{"x":6,"y":7}`)
	})
}
