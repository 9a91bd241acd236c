package integration_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// replicated is a source and its replica, whose applier is parallel and, where the
// server allows that, commits in any order.
type replicated struct {
	source, replica *harness.PrivateMySQL
}

func (r replicated) onReplica(t *testing.T, statements string) {
	t.Helper()
	r.replica.Connect(t, "").Exec(r.replica.Dialect(statements))
}

func (r replicated) mariaDB() bool { return r.source.Version == harness.MariaDB }

// untilNow returns the statement that runs the replica up to what the source has now.
func (r replicated) untilNow(sql *harness.Conn) string {
	if r.mariaDB() {
		return "START SLAVE UNTIL master_gtid_pos = '" + sql.Value("SELECT @@gtid_binlog_pos") + "'"
	}
	return "START REPLICA UNTIL SQL_AFTER_GTIDS = '" + sql.Value("SELECT @@global.gtid_executed") + "'"
}

// newTables makes tables of 1000 rows, which the replica has too.
func (r replicated) newTables(t *testing.T, keys map[string]string) (database string, sql *harness.Conn) {
	t.Helper()
	database = r.source.NewDatabase(t)
	sql = r.source.Connect(t, database)
	fillNumbers(sql)
	for table, key := range keys {
		sql.Exec(fmt.Sprintf("CREATE TABLE %[1]s (n INT NOT NULL, v INT, origin VARCHAR(20) DEFAULT 'source', %s); "+
			"INSERT INTO %[1]s (n, v) SELECT n, 0 FROM numbers", table, key))
	}
	r.replica.AwaitReplication(t, r.source)
	return database, sql
}

func awaitSnapshotStatus(t *testing.T, stream *harness.Stream, phrases ...string) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("the status to say %q", phrases), func() bool {
		status := stream.Run("snapshot", "status").Stdout
		for _, phrase := range phrases {
			if !strings.Contains(status, phrase) {
				return false
			}
		}
		return true
	})
}

func countContaining(values [][]byte, parts ...string) (count int) {
	for _, value := range values {
		all := true
		for _, part := range parts {
			all = all && bytes.Contains(value, []byte(part))
		}
		if all {
			count++
		}
	}
	return count
}

func TestSnapshotFromAReplica(t *testing.T) {
	for _, version := range harness.Versions() {
		t.Run(string(version), func(t *testing.T) {
			t.Parallel()
			flags := []string{"--slave-parallel-threads=4"}
			if version != harness.MariaDB {
				flags = []string{"--loose-slave-parallel-workers=4", "--loose-slave-preserve-commit-order=OFF"}
			}
			r := replicated{source: harness.StartMySQL(t, version, harness.MySQLOptions{})}
			r.replica = harness.StartMySQL(t, version, harness.MySQLOptions{ReplicaOf: r.source, Flags: flags})
			t.Run("stopped", r.testStopped)
			t.Run("delayed", r.testDelayed)
			t.Run("filtered", r.testFiltered)
			t.Run("refusals", r.testRefusals)
		})
	}
}

// The replica is stopped at the snapshot's start while the source continues, far beyond what the
// stream keeps in memory.
func (r replicated) testStopped(t *testing.T) {
	const keyed = "PRIMARY KEY (n)"
	database, sql := r.newTables(t, map[string]string{
		"t_altered": keyed, "t_busy": keyed, "t_keyless": "KEY (n)", "t_keyless_quiet": "KEY (n)", "t_moved": keyed, "t_partial": keyed,
	})
	r.onReplica(t, "STOP REPLICA; SET sql_log_bin = 0; UPDATE "+database+".t_busy SET origin = 'replica'")
	sql.Exec("UPDATE t_busy SET v = 1 WHERE n < 500")
	start := r.untilNow(sql)

	stream := copyingStream(t, r.source.MySQL, database+".t_*")
	link := harness.StartProxy(t, r.replica.Addr)
	link.Refuse(true)
	stream.Config["snapshot"] = harness.Keys{"url": "mysql://root@" + link.Addr}
	process := stream.Start()
	awaitSnapshotStatus(t, stream, "snapshot.url "+link.Addr)
	link.Refuse(false)
	awaitSnapshotStatus(t, stream, "behind the start of the snapshot", "is stopped")

	for range 10 {
		sql.Exec("UPDATE t_busy SET v = v + 1 WHERE n % 4 = 0")
	}
	sql.Exec(`DELETE FROM t_busy WHERE n % 20 = 1; INSERT INTO t_busy (n, v) SELECT n, 7 FROM numbers WHERE n % 40 = 1;
		UPDATE t_busy SET n = -n WHERE n % 20 = 2;
		SET binlog_row_image = 'MINIMAL'; UPDATE t_partial SET origin = 'patched' WHERE n % 2;
		UPDATE t_moved SET n = -1 WHERE n = 999; SET binlog_row_image = 'FULL';
		ALTER TABLE t_altered ADD extra INT DEFAULT 5; UPDATE t_keyless SET v = 1 WHERE n = 1; INSERT INTO t_busy (n, v) VALUES (5000, 0)`)
	harness.Eventually(t, "the stream to flow", func() bool { return countContaining(stream.Dumped(), `"n":5000`) > 0 })
	if copied := countContaining(stream.Dumped(), `"op":"r"`); copied > 0 {
		t.Fatalf("%d rows came from a replica that is behind the snapshot's start", copied)
	}

	stop := keepWriting(t, r.source.Connect(t, database), func(dice *rand.Rand) string {
		return fmt.Sprintf("UPDATE t_busy SET v = v + 1 WHERE n = %d", dice.IntN(500))
	})
	r.onReplica(t, start)
	awaitSnapshotStatus(t, stream, "t_altered: the replica", "behind DDL", "t_keyless: the table has no key", "behind a key update")
	harness.Eventually(t, "the other tables to be copied", func() bool {
		return countContaining(stream.Dumped(), `"op":"r"`, `"t_partial"`) == 1000
	})
	stop()
	values := stream.Dumped()
	if all, marked := countContaining(values, `"op":"r"`, `"t_busy"`), countContaining(values, `"op":"r"`, `"replica"`); all == 0 || marked < 300 {
		t.Errorf("%d of the %d rows that were copied have the replica's mark", marked, all)
	}
	if patched := countContaining(values, `"op":"r"`, `"patched"`); patched != 500 {
		t.Errorf("%d of 500 rows have the partial update that the replica lacks", patched)
	}
	equalsTable(t, sql, values, "t_keyless_quiet", 1)

	r.onReplica(t, "STOP REPLICA; START REPLICA")
	awaitSnapshotStatus(t, stream, "No snapshot is running")
	process.Stop()
	stream.CatchUp()
	values = stream.Dumped()
	for _, table := range []string{"t_altered", "t_busy", "t_keyless"} {
		equalsTable(t, sql, values, table, 1)
	}
	if moved := countContaining(values, `"op":"r"`, `"t_moved"`, `"n":-1,"v":0`); moved != 1 {
		t.Errorf("the row whose new key was logged without its columns was copied %d times", moved)
	}
	if altered := countContaining(values, `"op":"r"`, `"extra":5`); altered != 1000 {
		t.Errorf("%d of 1000 rows have the new column", altered)
	}
}

// The replica never catches up, and the stream is killed in the middle of a table.
func (r replicated) testDelayed(t *testing.T) {
	database, sql := r.newTables(t, map[string]string{"t_keyed": "PRIMARY KEY (n)", "t_keyless": "KEY (n)"})
	r.onReplica(t, "STOP REPLICA; CHANGE REPLICATION SOURCE TO SOURCE_DELAY = 2; START REPLICA")
	defer r.onReplica(t, "STOP REPLICA; CHANGE REPLICATION SOURCE TO SOURCE_DELAY = 0; START REPLICA")

	v := &verified{t: t, database: database, sql: sql, Stream: copyingStream(t, r.source.MySQL, database+".t_*")}
	v.AddSink(harness.Keys{"type": "kafka", "brokers": harness.SharedKafka(t).Addrs, "ddl": "none"})
	v.Config["snapshot"] = harness.Keys{"url": r.replica.URL(), "max_rows_per_second": 1000, "lock_keyless": true}
	stop := keepWriting(t, r.source.Connect(t, database), func(dice *rand.Rand) string {
		n := dice.IntN(1000)
		return fmt.Sprintf([]string{
			"UPDATE t_keyed SET v = v + 1 WHERE n = %d", "DELETE FROM t_keyed WHERE n = %d",
			"INSERT IGNORE INTO t_keyed (n, v) VALUES (%d, 0)", "UPDATE t_keyless SET origin = UUID_SHORT() WHERE n = %d",
		}[dice.IntN(4)], n)
	})
	process := v.Start()
	process.AwaitLog(t, "streaming")
	harness.Eventually(t, "the copy to begin", func() bool { return countContaining(v.Dumped(), `"op":"r"`) > 0 })
	process.Kill()
	process = v.Start()
	awaitSnapshotStatus(t, v.Stream, "No snapshot is running")
	v.verify(0)
	stop()

	r.onReplica(t, "SET sql_log_bin = 0; INSERT INTO "+database+".t_keyed (n, v) VALUES (-1, 0)")
	if drift := v.verify(1)["t_keyed"]; drift.Missing != 1 || !strings.Contains(fmt.Sprint(drift.Notes), "--from-source") {
		t.Errorf("a row that only the replica has: %+v", drift)
	}
	v.verify(0, "--from-source")

	r.onReplica(t, "STOP REPLICA")
	sql.Exec("UPDATE t_keyed SET v = v + 1 WHERE n < 10")
	if result := v.Run("verify", "--timeout", "1s"); result.Code != 1 || !strings.Contains(result.Stderr, "--timeout") {
		t.Errorf("with the replica stopped: exit code %d: %s", result.Code, result.Stderr)
	}
	process.Stop()
	v.CatchUp()
	equalsTable(t, sql, v.Dumped(), "t_keyed", 1)
	equalsTable(t, sql, v.Dumped(), "t_keyless", 1)
}

func (r replicated) testRefusals(t *testing.T) {
	database, sql := r.newTables(t, map[string]string{"t": "PRIMARY KEY (n)"})
	newStream := func(source, replica *harness.MySQL, tables string) *harness.Stream {
		stream := copyingStream(t, source, tables)
		stream.Source["heartbeat"], stream.Config["snapshot"] = "300ms", harness.Keys{"url": replica.URL()}
		return stream
	}
	refuses := func(stream *harness.Stream, want string) {
		t.Helper()
		for _, args := range [][]string{{"check"}, {"run", "--until", "caught-up"}} {
			result := stream.Run(args...)
			if text := strings.Join(strings.Fields(result.Stdout+result.Stderr), " "); result.Code != 1 || !strings.Contains(text, want) {
				t.Errorf("%s: exit code %d, want 1 and %q: %s", args[0], result.Code, want, text)
			}
		}
	}
	stream := newStream(r.source.MySQL, r.replica.MySQL, database+".t")
	mustRun(t, stream, "check")

	other := harness.SharedMySQL(t, r.source.Version)
	otherDatabase := other.NewDatabase(t)
	other.Connect(t, otherDatabase).Exec("CREATE TABLE t (n INT PRIMARY KEY)")
	if r.source.Version != harness.MySQL57 && r.source.Version != harness.MySQL80 { // which run without GTIDs
		refuses(newStream(other, r.replica.MySQL, otherDatabase+".t"), "shares no history")
		refuses(newStream(r.source.MySQL, other, database+".t"), "is not a replica")
	}

	filter := func(name, value string) {
		statement := fmt.Sprintf("SET GLOBAL %s = '%s'", name, value)
		if !r.mariaDB() {
			statement = fmt.Sprintf("CHANGE REPLICATION FILTER %s = (%s)", name, value)
		}
		r.onReplica(t, "STOP REPLICA")
		r.replica.Connect(t, "").Exec(statement)
		r.onReplica(t, "START REPLICA")
	}
	filter("replicate_ignore_db", "mysql")
	refuses(stream, "replicate_ignore_db = mysql")
	filter("replicate_ignore_db", "")
	filter("replicate_ignore_table", database+".t")
	refuses(stream, "filters leave out "+database+".t")
	filter("replicate_ignore_table", "")

	if r.mariaDB() {
		r.onReplica(t, "STOP SLAVE; CHANGE MASTER TO MASTER_USE_GTID = no")
		refuses(stream, "replicates without GTIDs")
		r.onReplica(t, "CHANGE MASTER TO MASTER_USE_GTID = slave_pos; START SLAVE")
	}

	// The source's password file serves the replica too, where the user needs the grants that `check` prints.
	user, monitor := harness.Name("cdc"), "REPLICATION CLIENT"
	if r.mariaDB() {
		monitor = "SLAVE MONITOR"
	}
	createUser := fmt.Sprintf("SET sql_log_bin = 0; CREATE USER %[1]s IDENTIFIED BY 'secret'; GRANT SELECT ON %s.* TO %[1]s", user, database)
	r.source.Connect(t, "").Exec(createUser + "; GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO " + user)
	r.onReplica(t, createUser)
	stream.Source["url"], stream.Source["password_file"] = "mysql://"+user+"@"+r.source.Addr, "password"
	stream.Config["snapshot"] = harness.Keys{"url": "mysql://" + user + "@" + r.replica.Addr}
	if err := os.WriteFile(filepath.Join(stream.Dir, "password"), []byte("secret\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	refuses(stream, monitor)
	r.replica.Connect(t, "").Exec("SET sql_log_bin = 0; " + strings.TrimSpace(mustRun(t, stream, "check", "--print", "grants")))

	// As after a failover to the replica.
	itself := newStream(r.source.MySQL, r.source.MySQL, database+".t")
	itself.CatchUp()
	equalsTable(t, sql, itself.Dumped(), "t", 1)

	// A replica that fails later blocks only the snapshot.
	stream.CatchUp()
	mustRun(t, stream, "snapshot", database+".t")
	r.onReplica(t, "CREATE DATABASE errant")
	refuses(newStream(r.source.MySQL, r.replica.MySQL, database+".t"), "transactions that the source lacks")
	stream.Start()
	awaitSnapshotStatus(t, stream, "transactions that the source lacks")
	sql.Exec("INSERT INTO t (n, v) VALUES (5000, 0)")
	harness.Eventually(t, "the stream to flow", func() bool { return countContaining(stream.Dumped(), `"n":5000`) > 0 })
	if r.mariaDB() {
		return
	}
	errant := r.replica.Connect(t, "").Value("SELECT CONCAT(@@server_uuid, ':1')")
	sql.Exec("SET gtid_next = '" + errant + "'; BEGIN; COMMIT; SET gtid_next = AUTOMATIC")
	awaitSnapshotStatus(t, stream, "No snapshot is running")
	equalsTable(t, sql, stream.Dumped(), "t", 2)

	sql.Exec("SET GLOBAL gtid_mode = ON_PERMISSIVE")
	refuses(newStream(r.source.MySQL, r.replica.MySQL, database+".t"), "the source has no GTIDs")
}

func TestSnapshotOfChosenTablesAndRows(t *testing.T) {
	t.Parallel()
	server := harness.SharedMySQL(t, harness.MySQL84)
	database := server.NewDatabase(t)
	sql := server.Connect(t, database)
	fillNumbers(sql)
	for _, table := range []string{"t_whole", "t_some", "t_none", "u_added", "u_none"} {
		sql.Exec(fmt.Sprintf("CREATE TABLE %[1]s (n INT PRIMARY KEY, v INT); INSERT INTO %[1]s SELECT n, 0 FROM numbers WHERE n < 100", table))
	}
	stream := copyingStream(t, server, database+".t_*")
	condition := harness.Keys{"tables": database + ".t_some", "where": "nonsense"}
	stream.Config["snapshot"] = harness.Keys{"tables": []any{
		database + ".t_whole, " + database + ".u_added", condition, harness.Keys{"tables": []string{"*.t_s*"}, "where": "n % 2 = 0"},
	}}
	for _, args := range [][]string{{"check"}, {"run", "--until", "caught-up"}} {
		if result := stream.Run(args...); result.Code != 1 || !strings.Contains(result.Stdout+result.Stderr, "nonsense") {
			t.Errorf("%s with a wrong condition: exit code %d: %s%s", args[0], result.Code, result.Stdout, result.Stderr)
		}
	}
	copies := func(want map[string]int) {
		t.Helper()
		stream.CatchUp()
		for table, rows := range want {
			if got := countContaining(stream.Dumped(), `"op":"r"`, `"`+table+`"`); got != rows {
				t.Errorf("%d rows of %s were copied, want %d", got, table, rows)
			}
		}
	}
	condition["where"] = "n < 10 OR n >= 90 -- both ends"
	copies(map[string]int{"t_whole": 100, "t_some": 10, "t_none": 0})

	stream.Source["tables"] = []string{database + ".t_*", database + ".u_*"}
	mustRun(t, stream, "snapshot", database+".t_none")
	copies(map[string]int{"t_whole": 100, "t_some": 10, "t_none": 100, "u_added": 100, "u_none": 0})

	// A gap in the binlog concerns every table and row.
	mustRun(t, stream, "position", "set", "snapshot", "--yes")
	copies(map[string]int{"t_some": 110, "u_none": 100})
}
