package schema

import (
	"fmt"
	"strings"
	"testing"
)

var (
	mysql84 = Server{Version: 80402}
	mariaDB = Server{MariaDB: true, Version: 101111}
)

func statement(server Server, sql string) Statement {
	return Parse(server, Query{SQL: []byte(sql), Database: "db", ServerCollation: 8})
}

func TestKinds(t *testing.T) {
	for _, test := range []struct {
		sql  string
		kind Kind
		name string
	}{
		{"BEGIN", Begin, ""},
		{"/* x */ commit", Commit, ""},
		{"ROLLBACK", Rollback, ""},
		{"SAVEPOINT `Outer É`", Savepoint, "outer e"},
		{"ROLLBACK TO `outer é`", RollbackTo, "outer e"},
		{"ROLLBACK TO savepoint", RollbackTo, "savepoint"},
		{"ROLLBACK WORK TO SAVEPOINT a", RollbackTo, "a"},
		{"RELEASE SAVEPOINT a", ReleaseSavepoint, "a"},
		{"XA START X'00FF27',X'6272',7", XAStart, "X'00ff27',X'6272',7"},
		{"XA END 'a'", XAEnd, "X'61',X'',1"},
		{"XA COMMIT X'61',X'',1 ONE PHASE", XACommit, "X'61',X'',1"},
		{"XA ROLLBACK 0x61, b'1100010', 0x10", XARollback, "X'61',X'62',16"},
		{"XA COMMIT", Unknown, ""},
		{"ALTER TABLE t RENAME TO commit", DDL, ""},
		{"SET STATEMENT a=(1), b='FOR' FOR DROP TABLE t", DDL, ""},
		{"CREATE DEFINER=`root`@`%` PROCEDURE p() BEGIN DROP TABLE t; COMMIT", Ignored, ""},
		{"CREATE OR REPLACE ALGORITHM=MERGE VIEW v AS SELECT 1", Ignored, ""},
		{"DROP /*!40005 TEMPORARY */ TABLE IF EXISTS `t`", Ignored, ""},
		{"CREATE SPATIAL REFERENCE SYSTEM 4120 NAME 'x'", Ignored, ""},
		{"GRANT DROP ON t TO u", Ignored, ""},
		{"# Dummy event replacing event type 160", Ignored, ""},
		{"/* never closed", Unknown, ""},
		{"BEGIN NOT ATOMIC DELETE FROM t; END", Unknown, ""},
		{"CREATE GADGET g", Unknown, ""},
	} {
		if s := statement(mariaDB, test.sql); s.Kind != test.kind || s.Name != test.name {
			t.Errorf("%s: kind %d and name %q, want %d and %q", test.sql, s.Kind, s.Name, test.kind, test.name)
		}
	}
	if !statement(mysql84, "CREATE TABLE `t` (\n  `a` int\n) START TRANSACTION").StartsTransaction {
		t.Error("START TRANSACTION went unseen")
	}
}

func TestMarkersAllocateNothing(t *testing.T) {
	begin, commit := Query{SQL: []byte("BEGIN")}, Query{SQL: []byte("COMMIT")}
	if n := testing.AllocsPerRun(10, func() { Parse(mysql84, begin); Parse(mysql84, commit) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestTablesOfDML(t *testing.T) {
	for sql, want := range map[string]string{
		"INSERT INTO mysql.rds_heartbeat2(id, value) values (1,17) ON DUPLICATE KEY UPDATE value = 17": "[mysql.rds_heartbeat2] true",

		"insert ignore t select * from u where a in (1)":       "[db.t] true",
		"REPLACE INTO t VALUES (f(1))":                         "[db.t] false",
		"REPLACE INTO t VALUES (other.now())":                  "[db.t] false",
		"UPDATE LOW_PRIORITY t AS x SET a = NOW(), b = 2":      "[db.t] true",
		"UPDATE t, u SET u.a = 1":                              "[db.t] false",
		"UPDATE t LEFT JOIN u ON t.a = u.a SET u.a = 1":        "[db.t] false",
		"DELETE FROM `a`.`b`":                                  "[a.b] true",
		"DELETE FROM t USING u AS t":                           "[db.t] false",
		"DELETE t FROM u AS t":                                 "[] false",
		"LOAD DATA INFILE 'INTO TABLE u' INTO TABLE t (a, b)":  "[db.t] true",
		"SELECT `db`.`f`(1)":                                   "[] false",
		"WITH c AS (SELECT 1) DELETE FROM t":                   "[] false",
		"CREATE TABLE t (a CHAR(2)) AS SELECT COUNT(*) FROM u": "[db.t] true",
		"CREATE TABLE t (SELECT f())":                          "[db.t] false",
	} {
		if s := statement(mysql84, sql); s.Kind != DML || fmt.Sprint(s.Tables, s.Certain) != want {
			t.Errorf("%s: kind %d, %v %v, want %s", sql, s.Kind, s.Tables, s.Certain, want)
		}
	}
}

func TestTouches(t *testing.T) {
	for sql, want := range map[string]string{
		"RENAME TABLE a TO x.b, c TO a":         "[db.a x.b db.c db.a] []",
		"ALTER TABLE a ADD x INT, RENAME b":     "[db.a db.b] []",
		"ALTER TABLE a FROBNICATE":              "[db.a] []",
		"ALTER TABLE a FROBNICATE, RENAME TO b": "[db.a db.b] []",
		"CREATE TABLE a LIKE b":                 "[db.a] []",
		"DROP INDEX i ON a":                     "[db.a] []",
		"TRUNCATE a":                            "[] []",
		"ALTER DATABASE CHARSET latin1":         "[] [db]",
		"DROP SCHEMA x":                         "[] [x]",
	} {
		if got := fmt.Sprint(statement(mysql84, sql).touches()); got != want {
			t.Errorf("%s: %s, want %s", sql, got, want)
		}
	}
}

func TestLimits(t *testing.T) {
	for want, sql := range map[string]string{
		"nest more than 1000": "CREATE TABLE t (a INT CHECK " + strings.Repeat("(", 5000),
		"10000 clauses":       "CREATE TABLE t (" + strings.Repeat("a INT,", 20000) + "b INT)",
		"longer than 16 MiB":  "CREATE TABLE t (a INT)" + strings.Repeat(" ", maxStatementBytes),
	} {
		effect := NewTracker(mysql84, nil).Apply(statement(mysql84, sql))
		if err := effect.Changes[0].Err; err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// Text in the server's own style is the client's if it is a restored dump.
func TestRestoredDumpIsInTheClientsCharset(t *testing.T) {
	const latin1 = 8
	for options, want := range map[string]string{"": "é", " ENGINE=InnoDB DEFAULT CHARSET=utf8mb4": "Ã©"} {
		s := Parse(mariaDB, Query{SQL: []byte("CREATE TABLE `é` (\n  `a` int\n)" + options), Database: "db", ClientCollation: latin1})
		if tables, _ := s.touches(); tables[0].Name != want {
			t.Errorf("%q: table %s, want %s", options, tables[0].Name, want)
		}
	}
}
