package integration_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// The servers are private because the tests read global counters and make users.
func TestSnapshotsSpareTheSource(t *testing.T) {
	for _, version := range harness.Versions() {
		for name, noGTIDs := range map[string]bool{string(version): false, string(version) + " without GTIDs": true} {
			if noGTIDs && version == harness.MariaDB {
				continue
			}
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				server := harness.StartMySQL(t, version, harness.MySQLOptions{NoGTIDs: noGTIDs}).MySQL
				t.Run("open transactions", func(t *testing.T) { testOpenTransactions(t, server) })
				t.Run("random transactions", func(t *testing.T) { testRandomTransactions(t, server) })
				t.Run("busy keyless table", func(t *testing.T) { testBusyKeylessTable(t, server) })
				t.Run("few connections", func(t *testing.T) { testFewConnections(t, server) })
			})
		}
	}
}

// writeWithoutPause has each of some sessions run the statements that next gives, until
// the returned function is called. The server fails any that waits long for a lock.
func writeWithoutPause(t *testing.T, server *harness.MySQL, database string, writers int, next func(writer int, dice *rand.Rand) string) (stop func()) {
	var stopped atomic.Bool
	var running sync.WaitGroup
	for writer := range writers {
		sql := server.Connect(t, database)
		sql.Exec("SET innodb_lock_wait_timeout = 10, lock_wait_timeout = 10; SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
		running.Go(func() {
			for dice := rand.New(rand.NewPCG(1, uint64(writer))); !stopped.Load(); {
				if err := sql.Try(next(writer, dice)); err != nil {
					t.Errorf("the application's statement failed: %v", err)
					return
				}
			}
		})
	}
	stop = func() {
		stopped.Store(true)
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func rowLockWaits(sql *harness.Conn) string {
	return sql.Rows("SHOW GLOBAL STATUS LIKE 'Innodb_row_lock_waits'")[0][1].String
}

// A locking read would wait for row 10, keep it, and wait for row 100, whose writer goes on to row 10.
func testOpenTransactions(t *testing.T, server *harness.MySQL) {
	database := server.NewDatabase(t)
	sql, first, second := server.Connect(t, database), server.Connect(t, database), server.Connect(t, database)
	fillNumbers(sql)
	sql.Exec("CREATE TABLE t (n INT PRIMARY KEY, v INT); INSERT INTO t SELECT n, 0 FROM numbers WHERE n < 120")
	stream := harness.NewStream(t, server, database+".t")
	stream.ToFile()
	stream.CatchUp()
	waits := rowLockWaits(sql)

	first.Exec("BEGIN; UPDATE t SET v = v + 1 WHERE n = 10")
	second.Exec("BEGIN; UPDATE t SET v = v + 1 WHERE n = 100")
	mustRun(t, stream, "snapshot", database+".t")
	stream.CatchUp()
	equalsTable(t, sql, stream.Dumped(), "t", 1)
	first.Exec("COMMIT")
	second.Exec("UPDATE t SET v = v + 1 WHERE n = 10; COMMIT")
	stream.CatchUp()
	equalsTable(t, sql, stream.Dumped(), "t", 1)
	if now := rowLockWaits(sql); now != waits {
		t.Errorf("the server's count of row lock waits rose from %s to %s", waits, now)
	}
}

// Each writer has rows of its own, which it takes in any order. So every wait for a row is caused
// by Millrace.
func testRandomTransactions(t *testing.T, server *harness.MySQL) {
	const writers = 4
	v := newVerified(t, server, nil)
	v.Source["tables"], v.Pipeline["buffer"] = []string{v.database + ".t_*"}, "1MiB"
	v.Config["snapshot"] = harness.Keys{"lock_keyless": true}
	v.ToFile()
	fillNumbers(v.sql)
	keyed := []string{"t_primary", "t_unique"}
	v.sql.Exec(`CREATE TABLE t_primary (n INT PRIMARY KEY, v INT, KEY (v)); INSERT INTO t_primary SELECT n, 0 FROM numbers;
		CREATE TABLE t_unique (n INT NOT NULL UNIQUE, v INT); INSERT INTO t_unique SELECT n, 0 FROM numbers;
		CREATE TABLE t_log (n INT, v INT)`)
	waits := rowLockWaits(v.sql)

	var fresh atomic.Int64
	stop := writeWithoutPause(t, server, v.database, writers, func(writer int, dice *rand.Rand) string {
		statements := []string{"BEGIN"}
		for range 1 + dice.IntN(6) {
			table, own := keyed[dice.IntN(len(keyed))], dice.IntN(1000/writers)*writers+writer
			choices := []string{
				fmt.Sprintf("UPDATE %s SET v = v + 1 WHERE n = %d", table, own),
				fmt.Sprintf("SELECT v INTO @v FROM %s WHERE n = %d FOR UPDATE", table, own),
				fmt.Sprintf("INSERT INTO %s VALUES (%d, 0)", table, 1000+fresh.Add(1)),
				fmt.Sprintf("INSERT INTO t_log VALUES (%d, 0)", fresh.Add(1)),
				fmt.Sprintf("DELETE FROM %s WHERE n = %d AND MOD(v, 3) = 2", table, own),
				"DO SLEEP(0.02)",
			}
			statements = append(statements, choices[dice.IntN(len(choices))])
		}
		return strings.Join(append(statements, []string{"COMMIT", "COMMIT", "ROLLBACK"}[dice.IntN(3)]), "; ")
	})
	process := v.Start()
	process.AwaitLog(t, "snapshot finished")
	mustRun(t, v.Stream, "snapshot", v.database+".t_primary", v.database+".t_unique")
	harness.Eventually(t, "the snapshot to end", func() bool {
		return strings.Contains(mustRun(t, v.Stream, "snapshot", "status"), "No snapshot")
	})
	v.expect(v.verify(0), map[string]string{"t_primary": "equal", "t_unique": "equal"})
	// What seems to differ may be looked at more closely.
	v.unlogged("INSERT INTO t_primary VALUES (-1, 0)")
	v.expect(v.verify(1), map[string]string{"t_primary": `different missing:{"n":-1}`})
	stop()
	if now := rowLockWaits(v.sql); now != waits {
		t.Errorf("the server's count of row lock waits rose from %s to %s", waits, now)
	}

	v.unlogged("DELETE FROM t_primary WHERE n = -1")
	process.Stop()
	v.CatchUp()
	values := v.Dumped()
	for _, table := range keyed {
		equalsTable(t, v.sql, values, table, 2)
	}
	hasEachRowOnce(t, v.sql, values, "t_log")
}

// hasEachRowOnce is for a table with no key that is only inserted into.
func hasEachRowOnce(t *testing.T, sql *harness.Conn, values [][]byte, table string) {
	t.Helper()
	sent := 0
	for _, value := range values {
		if bytes.Contains(value, []byte(`"table":"`+table+`"`)) && !bytes.Contains(value, []byte(`"op":"ddl"`)) {
			sent++
		}
	}
	if rows := sql.Value("SELECT COUNT(*) FROM " + table); rows != fmt.Sprint(sent) {
		t.Errorf("%s: %d messages for %s rows", table, sent, rows)
	}
	equalsTable(t, sql, values, table, 1)
}

// clientHost returns the host part of an account for this machine, as the server sees it.
func clientHost(sql *harness.Conn) string {
	return "@" + harness.Quote(sql.Value("SELECT SUBSTRING_INDEX(USER(), '@', -1)"))
}

// newUser makes a user with the usual grants, and returns its URL.
func newUser(sql *harness.Conn, server *harness.MySQL, database, options string) string {
	name := harness.Name("user")
	account := name + clientHost(sql)
	sql.Exec(fmt.Sprintf("CREATE USER %[1]s %s; GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO %[1]s; GRANT SELECT ON %[3]s.* TO %[1]s",
		account, options, database))
	return "mysql://" + name + "@" + server.Addr
}

// The link is so slow that there are writes around every try.
func testBusyKeylessTable(t *testing.T, server *harness.MySQL) {
	database := server.NewDatabase(t)
	sql := server.Connect(t, database)
	fillNumbers(sql)
	sql.Exec(`CREATE TABLE t_innodb (n INT, v INT); INSERT INTO t_innodb SELECT n, 0 FROM numbers;
		CREATE TABLE t_myisam (n INT, v INT) ENGINE MyISAM; INSERT INTO t_myisam SELECT n, 0 FROM numbers;
		CREATE TABLE t_z (n INT PRIMARY KEY, v INT); INSERT INTO t_z VALUES (1, 0)`)
	busy := []string{"t_innodb", "t_myisam"}
	stream := copyingStream(t, server, database+".t_*")
	stream.AddSink(harness.Keys{"type": "file", "name": "second", "dir": "second"})
	url := newUser(sql, server, database, "")
	proxy := harness.StartProxy(t, server.Addr)
	proxy.Delay(25 * time.Millisecond)
	stream.Source["url"] = strings.Replace(url, server.Addr, proxy.Addr, 1)
	var fresh atomic.Int64
	stop := writeWithoutPause(t, server, database, 4, func(writer int, _ *rand.Rand) string {
		return fmt.Sprintf("INSERT INTO %s VALUES (%d, 0); DO SLEEP(0.002)", busy[writer%2], 1000+fresh.Add(1))
	})
	awaitReason := func(reason string) {
		t.Helper()
		// A machine that stalls the writers may let one table slip through.
		harness.Eventually(t, "all that is left to wait for "+reason, func() bool {
			status := mustRun(t, stream, "snapshot", "status")
			return strings.Count(status, reason) == strings.Count(status, "\n")
		})
	}

	process := stream.Start()
	process.AwaitLog(t, "other tables go first")
	awaitReason("snapshot.lock_keyless: true")
	mustRun(t, stream, "snapshot", database+".t_z")
	harness.Eventually(t, "the table after the busy ones, and a later request", func() bool {
		_, copies := foldCopy(t, stream.Dumped(), "t_z")
		return copies[1] == 2
	})
	process.Kill()

	stream.Config["snapshot"] = harness.Keys{"lock_keyless": true}
	process = stream.Start()
	awaitReason("GRANT LOCK TABLES")
	if result := stream.Run("check"); result.Code == 0 || !strings.Contains(result.Stdout, "GRANT LOCK TABLES ON `"+database+"`.*") {
		t.Errorf("check: exit code %d:\n%s", result.Code, result.Stdout)
	}
	grants := mustRun(t, stream, "check", "--print", "grants")
	sql.Exec(strings.ReplaceAll(grants, "@`%`", clientHost(sql)))
	process.AwaitLog(t, "snapshot finished")
	stop()
	process.Stop()
	stream.CatchUp()
	second := *stream
	second.DumpDir = filepath.Join(stream.Dir, "second")
	for _, values := range [][][]byte{stream.Dumped(), second.Dumped()} {
		for _, table := range busy {
			hasEachRowOnce(t, sql, values, table)
		}
	}
}

func testFewConnections(t *testing.T, server *harness.MySQL) {
	database := server.NewDatabase(t)
	sql := server.Connect(t, database)
	fillNumbers(sql)
	tables := map[string]string{"t_keyed": "(n INT PRIMARY KEY, v INT)", "t_keyless": "(n INT, v INT)", "t_myisam": "(n INT, v INT) ENGINE MyISAM"}
	for table, definition := range tables {
		sql.Exec(fmt.Sprintf("CREATE TABLE %[1]s %s; INSERT INTO %[1]s SELECT n, 0 FROM numbers", table, definition))
	}
	for limit, finding := range map[int]string{2: "wait forever", 3: "will be slower", 4: "will be slower"} {
		stream := copyingStream(t, server, database+".t_*")
		stream.Source["url"] = newUser(sql, server, database, fmt.Sprint("WITH MAX_USER_CONNECTIONS ", limit))
		if limit > 2 {
			stream.CatchUp()
			for table := range tables {
				hasEachRowOnce(t, sql, stream.Dumped(), table)
			}
		}
		// The server may take a moment to notice that a connection has gone.
		harness.Eventually(t, fmt.Sprintf("check to say of %d connections that a snapshot %s", limit, finding), func() bool {
			report := stream.Run("check").Stdout
			return strings.Contains(report, finding) && strings.Contains(report, "WITH MAX_USER_CONNECTIONS 7")
		})
	}
}

// The snapshot has the only spare connection, for a quarter of an hour.
func TestSnapshotGivesUpAConnectionForReadingADefinition(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		database := server.NewDatabase(t)
		sql := server.Connect(t, database)
		fillNumbers(sql)
		sql.Exec("CREATE TABLE t (n INT PRIMARY KEY)")
		stream := copyingStream(t, server, database+".*")
		stream.Config["snapshot"] = harness.Keys{"max_rows_per_second": 1}
		stream.Source["url"] = newUser(sql, server, database, "WITH MAX_USER_CONNECTIONS 3")
		process := stream.Start()
		process.AwaitLog(t, "streaming")
		copied := func() int { return len(arrivals(t, stream.Dumped(), "numbers", "r")) }
		harness.Eventually(t, "the first chunk", func() bool { return copied() > 0 })

		sql.Exec(unlogged("ALTER TABLE t ADD v INT") + "INSERT INTO t VALUES (1, 2)")
		harness.Eventually(t, "the row", func() bool { return arrivals(t, stream.Dumped(), "t", "c")[1] == 1 })
		before := copied()
		harness.Eventually(t, "the snapshot to go on", func() bool { return copied() > before })
		if strings.Contains(process.Log(), "the source is unavailable") {
			t.Error("the stream had to reconnect")
		}
	})
}

// The table is larger than a socket's buffers, and its snapshot would take hours.
func TestSnapshotOfAKeylessMyISAMTableLetsItsWritersGoOn(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		database := server.NewDatabase(t)
		sql := server.Connect(t, database)
		fillNumbers(sql)
		sql.Exec(`CREATE TABLE t (n INT, v INT, filler TEXT) ENGINE MyISAM; SET sql_log_bin = 0;
			INSERT INTO t SELECT a.n * 30 + b.n, 0, REPEAT('x', 1000) FROM numbers a, numbers b WHERE b.n < 30; SET sql_log_bin = 1`)
		stream := copyingStream(t, server, database+".t")
		stream.Config["snapshot"] = harness.Keys{"max_rows_per_second": 4}
		stream.Start().AwaitLog(t, "streaming")
		harness.Eventually(t, "the copy to begin", func() bool { return len(stream.Dumped()) > 0 })
		sql.Exec("SET lock_wait_timeout = 60; UPDATE t SET v = 1 WHERE n = 0")
		harness.Eventually(t, "the update to be delivered", func() bool {
			return slices.ContainsFunc(stream.Dumped(), func(value []byte) bool { return bytes.Contains(value, []byte(`"op":"u"`)) })
		})
	})
}

// Each update logs one column and what depends on it, and some come in every window.
func TestSnapshotOfHotRowsThatAreLoggedInPart(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		database := server.NewDatabase(t)
		sql := server.Connect(t, database)
		fillNumbers(sql)
		kind := "VIRTUAL"
		if server.Version == harness.MariaDB { // whose minimal images lack virtual columns
			kind = "STORED"
		}
		sql.Exec(`CREATE TABLE t (n INT PRIMARY KEY, a INT, b INT, note TEXT, twice_a INT AS (a * 2) STORED, twice_b INT AS (b * 2) ` + kind + `);
			INSERT INTO t (n, a, b, note) SELECT n, 0, 0, CONCAT('row ', n) FROM numbers WHERE n < 50`)
		stream := copyingStream(t, server, database+".t")
		proxy := harness.StartProxy(t, server.Addr)
		proxy.Delay(25 * time.Millisecond)
		stream.Source["url"] = strings.Replace(server.URL(), server.Addr, proxy.Addr, 1)
		stop := writeWithoutPause(t, server, database, 2, func(writer int, dice *rand.Rand) string {
			return fmt.Sprintf("SET binlog_row_image = '%s'; UPDATE t SET %s = %[2]s + 1 WHERE n = %d; DO SLEEP(0.002)",
				[]string{"MINIMAL", "NOBLOB"}[writer], []string{"a", "b"}[dice.IntN(2)], 7+writer)
		})
		stream.CatchUp()
		stop()
		stream.CatchUp()

		rows := map[any]map[string]any{}
		for _, value := range stream.Dumped() {
			var m struct {
				Op            string
				Before, After map[string]any
			}
			if err := json.Unmarshal(value, &m); err != nil {
				t.Fatal(err)
			}
			n := m.After["n"]
			if m.Op == "u" {
				n = m.Before["n"]
			}
			if rows[n] == nil {
				rows[n] = map[string]any{}
			}
			for column, seen := range rows[n] {
				if m.Op == "r" && m.After[column] != seen {
					t.Errorf("%s was %v, and then comes %s", column, seen, value)
				}
			}
			if m.Op == "r" && (m.After["twice_a"] != 2*m.After["a"].(float64) || m.After["twice_b"] != 2*m.After["b"].(float64)) {
				t.Errorf("there never was such a row: %s", value)
			}
			maps.Copy(rows[n], m.After)
		}
		for _, row := range sql.Rows("SELECT JSON_OBJECT('n', n, 'a', a, 'b', b, 'note', note, 'twice_a', twice_a, 'twice_b', twice_b) FROM t") {
			var want map[string]any
			if err := json.Unmarshal([]byte(row[0].String), &want); err != nil {
				t.Fatal(err)
			}
			if got := rows[want["n"]]; !maps.Equal(got, want) {
				t.Errorf("the messages add up to %v, and SELECT finds %v", got, want)
			}
		}
	})
}
