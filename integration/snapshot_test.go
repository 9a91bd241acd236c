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
	"testing"
	"time"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/integration/internal/oracle"
)

// A copied row has a number n that never changes and a version v that each update raises.
type copiedRow struct{ N, V int }

type copyMessage struct {
	Op            string
	Before, After *copiedRow
	Source        struct{ Table string }
}

// foldCopy returns the versions by n that a table's messages add up to, and how many rows came from
// a snapshot. A row must never arrive in an older version than was already seen.
func foldCopy(t *testing.T, values [][]byte, table string) (versions map[int]int, copies map[int]int) {
	t.Helper()
	versions, copies = map[int]int{}, map[int]int{}
	name := []byte(`"` + table + `"`)
	for _, value := range values {
		if !bytes.Contains(value, name) { // far cheaper than decoding it
			continue
		}
		var m copyMessage
		if err := json.Unmarshal(value, &m); err != nil {
			t.Fatal(err)
		}
		if m.Op == "ddl" || m.Source.Table != table {
			continue
		}
		if m.Op == "r" {
			copies[m.After.N]++
			m.Before = m.After
		}
		if m.Before != nil {
			if seen, known := versions[m.Before.N]; known && seen != m.Before.V {
				t.Fatalf("%s: row %d was at version %d, and then comes %s", table, m.Before.N, seen, value)
			}
			delete(versions, m.Before.N)
		}
		if m.After != nil {
			versions[m.After.N] = m.After.V
		}
	}
	return versions, copies
}

func selectVersions(t *testing.T, sql *harness.Conn, table string) map[int]int {
	t.Helper()
	versions := map[int]int{}
	for _, row := range sql.Rows("SELECT CONCAT(n, ' ', v) FROM " + table) {
		var n, v int
		if _, err := fmt.Sscan(row[0].String, &n, &v); err != nil {
			t.Fatal(err)
		}
		versions[n] = v
	}
	return versions
}

// equalsTable fails unless the messages add up to the table, with no row copied more often than given.
func equalsTable(t *testing.T, sql *harness.Conn, values [][]byte, table string, mostCopies int) {
	t.Helper()
	got, copies := foldCopy(t, values, table)
	if want := selectVersions(t, sql, table); !maps.Equal(got, want) {
		t.Errorf("%s: the messages add up to %d rows that are not the %d of SELECT", table, len(got), len(want))
	}
	for n, count := range copies {
		if count > mostCopies {
			t.Fatalf("%s: row %d was copied %d times", table, n, count)
		}
	}
}

// fillNumbers makes the table numbers, with n from 0 to 999.
func fillNumbers(sql *harness.Conn) {
	var rows []string
	for n := range 1000 {
		rows = append(rows, fmt.Sprintf("(%d)", n))
	}
	sql.Exec("CREATE TABLE numbers (n INT PRIMARY KEY); INSERT INTO numbers VALUES " + strings.Join(rows, ","))
}

// keepWriting runs the statements that next gives until the returned function is called.
func keepWriting(t *testing.T, sql *harness.Conn, next func(*rand.Rand) string) (stop func()) {
	t.Helper()
	done := make(chan struct{})
	var writer sync.WaitGroup
	writer.Go(func() {
		// The writer slows down, so that a stream catches up on any machine.
		tiring := time.Now().Add(5 * time.Second)
		for dice := rand.New(rand.NewPCG(1, 2)); ; {
			select {
			case <-done:
				return
			case <-time.After(8*time.Millisecond + max(0, time.Since(tiring))/100):
			}
			if err := sql.Try(next(dice)); err != nil {
				t.Error(err)
				return
			}
		}
	})
	stop = sync.OnceFunc(func() {
		close(done)
		writer.Wait()
	})
	t.Cleanup(stop)
	return stop
}

// copyingStream starts with a snapshot, in chunks of a few dozen rows.
func copyingStream(t *testing.T, server *harness.MySQL, tables ...string) *harness.Stream {
	stream := harness.NewStream(t, server, tables...)
	stream.Source["start"], stream.Pipeline["buffer"] = "snapshot", "256KiB"
	stream.ToFile()
	return stream
}

// keyKinds has, for each table, its key columns and their values for a number x.
var keyKinds = map[string][3]string{
	"k_composite": {"a INT, b VARCHAR(9), PRIMARY KEY (b, a)", "a, b", "x DIV 7 - 40, CONCAT('k', x % 7)"},
	"k_unsigned":  {"a BIGINT UNSIGNED PRIMARY KEY", "a", "18446744073709551615 - x * 3"},
	"k_binary":    {"a BINARY(3) PRIMARY KEY", "a", "UNHEX(LPAD(HEX(x * 37 % 65536), 4, '0'))"},
	"k_enum":      {"a ENUM('z','3','m','a'), b INT, PRIMARY KEY (a, b)", "a, b", "1 + x % 4, x DIV 4"},
	"k_set":       {"a SET('z','m','a'), b BIT(12), PRIMARY KEY (a, b)", "a, b", "x % 8, x DIV 8"},
	"k_case":      {"a VARCHAR(20) CHARSET latin1 PRIMARY KEY", "a", "CONCAT(ELT(1 + x % 5, 'a', 'B', 'é', '''', '_'), x)"},
	"k_temporal":  {"a DATETIME(3), b TIME, PRIMARY KEY (a, b)", "a, b", "TIMESTAMP'2020-01-01 00:00:00' + INTERVAL x DIV 3 * 1000 MICROSECOND, SEC_TO_TIME(x % 3 - 1)"},
	"k_inexact":   {"a FLOAT, b DECIMAL(30,20), PRIMARY KEY (a, b)", "a, b", "x DIV 5 * 0.1 - 9, x % 5 * 0.00000000000000000001"},
	"k_unique":    {"a INT NOT NULL, UNIQUE KEY (a)", "a", "x"},
}

// Two sinks and kills make the sinks' progress differ; writes change, move and delete keys.
func TestSnapshotOfEveryKindOfKeyUnderWritesAndKills(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		database := server.NewDatabase(t)
		sql := server.Connect(t, database)
		fillNumbers(sql)
		insert := func(table, numbers string) string {
			kind := keyKinds[table]
			return fmt.Sprintf("INSERT INTO %s (%s, n, v) SELECT %s, x, 0 FROM (%s) t", table, kind[1], kind[2], numbers)
		}
		var tables []string
		for table, kind := range keyKinds {
			tables = append(tables, table)
			sql.Exec(fmt.Sprintf("CREATE TABLE %s (n INT, v INT, %s, KEY (n)); %s", table, kind[0], insert(table, "SELECT n x FROM numbers WHERE n < 600")))
		}
		stream := copyingStream(t, server, database+".k_*")
		stream.AddSink(harness.Keys{"type": "file", "name": "second", "dir": "second"})
		stream.Config["snapshot"] = harness.Keys{"max_rows_per_second": 2000, "readers": 3}

		fresh := 1000
		stop := keepWriting(t, server.Connect(t, database), func(dice *rand.Rand) string {
			table, n := tables[dice.IntN(len(tables))], dice.IntN(600)
			fresh++
			switch dice.IntN(8) {
			case 0:
				return fmt.Sprintf("DELETE FROM %s WHERE n = %d", table, n)
			case 1:
				return insert(table, fmt.Sprintf("SELECT %d x", fresh%30000)) + " ON DUPLICATE KEY UPDATE v = v + 1"
			case 2:
				return fmt.Sprintf("UPDATE k_case SET a = UPPER(a), v = v + 1 WHERE n = %d", n)
			}
			return fmt.Sprintf("UPDATE %s SET v = v + 1 WHERE n BETWEEN %d AND %d", table, n, n+dice.IntN(6))
		})
		for kill := range 5 {
			process := stream.Start()
			process.AwaitLog(t, "streaming")
			time.Sleep(time.Duration(150+70*kill) * time.Millisecond)
			process.Kill()
		}
		stream.CatchUp()
		stop()
		stream.CatchUp()
		second := *stream
		second.DumpDir = filepath.Join(stream.Dir, "second")
		for _, values := range [][][]byte{stream.Dumped(), second.Dumped()} {
			for _, table := range tables {
				equalsTable(t, sql, values, table, 1)
			}
		}
	})
}

// createHardKeys makes a table k_NAME for each name that it returns, of the numbers that meet a condition.
func createHardKeys(server *harness.MySQL, sql *harness.Conn, condition string) (names []string) {
	const tail = "ELT(1 + n % 5, '', '\\t', '\\0', ' x', '!')"
	kinds := map[string][2]string{
		"char":       {"a CHAR(9) CHARSET utf8mb4 PRIMARY KEY", "CONCAT(n DIV 5, 'k', REPLACE(" + tail + ", '\\0', 'y'))"},
		"char_bin":   {"a CHAR(9) CHARSET latin1 COLLATE latin1_bin PRIMARY KEY", "CONCAT(n DIV 5, " + tail + ")"},
		"varchar":    {"a VARCHAR(9) CHARSET utf8mb4 COLLATE utf8mb4_bin PRIMARY KEY", "CONCAT(n DIV 5, " + tail + ")"},
		"varbinary":  {"a VARBINARY(9) PRIMARY KEY", "CONCAT(n DIV 5, " + tail + ")"},
		"utf16":      {"a VARCHAR(9) CHARSET utf16 COLLATE utf16_bin PRIMARY KEY", "CONCAT(ELT(1 + n % 4, '😀', 'Ａ', 'a', 'я'), n)"},
		"german":     {"a VARCHAR(9) CHARSET latin1 COLLATE latin1_german2_ci PRIMARY KEY", "CONCAT(ELT(1 + n % 4, 'ä', 'ae', 'ß', 'ss'), n)"},
		"czech":      {"a VARCHAR(9) CHARSET utf8mb4 COLLATE utf8mb4_czech_ci PRIMARY KEY", "CONCAT(ELT(1 + n % 4, 'ch', 'c', 'h', 'č'), n)"},
		"gbk":        {"a VARCHAR(9) CHARSET gbk PRIMARY KEY", "CONCAT(ELT(1 + n % 4, '中', '啊', '乗', 'a'), n)"},
		"cp932":      {"a VARCHAR(9) CHARSET cp932 PRIMARY KEY", "CONCAT(ELT(1 + n % 4, _cp932 X'8790', _cp932 X'81E0', _cp932 X'ED40', _cp932 X'5C'), n)"},
		"sjis":       {"a VARCHAR(9) CHARSET sjis PRIMARY KEY", "CONCAT(ELT(1 + n % 3, _sjis X'815F', _sjis X'5C', _sjis X'8740'), n)"},
		"unassigned": {"a VARCHAR(9) CHARSET cp1250 PRIMARY KEY", "CONCAT(ELT(1 + n % 3, _cp1250 X'81', _cp1250 X'3F', _cp1250 X'8A'), n)"},
		"prefix":     {"a TEXT CHARSET utf8mb4, PRIMARY KEY (a(4))", "CONCAT(LPAD(n, 4, '0'), REPEAT('z', n % 3 * 700))"},
		"descending": {"a INT, PRIMARY KEY (a DESC)", "n - 500"},
		"zerofill":   {"a DECIMAL(8,2) ZEROFILL PRIMARY KEY", "n / 100"},
		"double":     {"a DOUBLE PRIMARY KEY", "POW(-1.9, n - 500)"},
		"rounded":    {"a FLOAT(9,3) PRIMARY KEY", "n / 1000"},
		"bits":       {"a BIT(64) PRIMARY KEY", "n << 54 | 1"},
		"year":       {"a YEAR, PRIMARY KEY (a, n)", "ELT(1 + n % 4, 0, 1901, 2000, 2155) + 0"},
		"zero_date":  {"a DATE, PRIMARY KEY (a, n)", "ELT(1 + n % 4, '0000-00-00', '2020-00-00', '2020-02-31', '2020-03-01')"},
		"zero_stamp": {"a TIMESTAMP(2) NOT NULL DEFAULT 0, PRIMARY KEY (a, n)", "IF(n % 2, '0000-00-00', '2020-10-25 01:30:00.25')"},
		"bad_label":  {"a ENUM('', 'b'), PRIMARY KEY (a, n)", "ELT(1 + n % 3, '', 'b', 'none')"},
	}
	if server.Version == harness.MariaDB {
		kinds["uuid"] = [2]string{"a UUID PRIMARY KEY", "INSERT(INSERT(MD5(n), 13, 1, ELT(1 + n % 3, '1', '4', '7')), 17, 1, '9')"}
		kinds["inet"] = [2]string{"a INET6 PRIMARY KEY", "IF(n % 2, CONCAT('::ffff:10.0.', n DIV 250, '.', n % 250), CONCAT('fe80::', n))"}
		kinds["no_pad"] = [2]string{"a VARCHAR(9) CHARSET utf8mb4 COLLATE utf8mb4_nopad_bin PRIMARY KEY", "CONCAT(n DIV 5, " + tail + ")"}
		for name, collation := range map[string]string{"bin": "utf8mb4_nopad_bin", "latin": "latin1_swedish_nopad_ci", "uca": "utf8mb4_unicode_nopad_ci"} {
			column, value := "a CHAR(9) COLLATE "+collation, "CONCAT(n DIV 5, REPLACE("+tail+", '\\0', '\\n'))"
			kinds["char_no_pad_"+name] = [2]string{column + " PRIMARY KEY", value}
			kinds["char_no_pad_first_"+name] = [2]string{column + ", PRIMARY KEY (a, n)", strings.Replace(value, "DIV 5", "DIV 200", 1)}
			kinds["char_no_pad_last_"+name] = [2]string{column + ", PRIMARY KEY (v, a)", value}
		}
	} else if server.Version != harness.MySQL57 {
		kinds["no_pad"] = [2]string{"a CHAR(9) CHARSET utf8mb4 COLLATE utf8mb4_0900_bin PRIMARY KEY", "CONCAT(n DIV 5, " + tail + ")"}
	}
	fillNumbers(sql)
	for name, kind := range kinds {
		sql.Exec(fmt.Sprintf("SET sql_mode = 'ALLOW_INVALID_DATES'; CREATE TABLE k_%[1]s (n INT, v INT, %s); INSERT INTO k_%[1]s SELECT n, 0, %[3]s FROM numbers WHERE %[4]s",
			name, kind[0], kind[1], condition))
	}
	return slices.Sorted(maps.Keys(kinds))
}

// Each chunk ends at a key that must find its way back into SQL, and that the
// index must order as a comparison does.
func TestSnapshotOfKeysThatAreHardToCompare(t *testing.T) {
	t.Parallel()
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		database := server.NewDatabase(t)
		sql := server.Connect(t, database)
		names := createHardKeys(server, sql, "TRUE")
		stream := copyingStream(t, server, database+".k_*")
		stream.CatchUp()
		values := stream.Dumped()
		for _, name := range names {
			t.Run(name, func(t *testing.T) { equalsTable(t, sql, values, "k_"+name, 1) })
		}
	})
}

// Deleting every row makes the stream show them all, as the snapshot just did.
// The servers are private, to keep the cases' largest events from other tests' streams.
func TestSnapshotGivesTheBytesThatTheStreamGives(t *testing.T) {
	t.Parallel()
	harness.EachMySQL(t, func(t *testing.T, shared *harness.MySQL) {
		// With GTIDs, MySQL 5.7 rejects CREATE TABLE ... SELECT.
		server := harness.StartMySQL(t, shared.Version, harness.MySQLOptions{NoGTIDs: shared.Version == harness.MySQL57}).MySQL
		kafka, recorder := harness.SharedKafka(t), oracle.NewRecorder(t, server)
		var databases []string
		for _, c := range loadCases(t, server.Version) {
			databases = append(databases, c.run(t, recorder, func() {}).Database)
		}
		for format, images := range map[string][2]string{"json": {"after", "before"}, "canal-json": {"data", "data"}} {
			stream := harness.NewStream(t, server, strings.Join(databases, "*.*,")+"*.*")
			stream.Source["start"] = "snapshot"
			sink := stream.ToKafka(kafka)
			sink["format"] = format
			stream.CatchUp()
			defer func(copied int) {
				stream.CatchUp()
				balance := map[string]int{}
				for i, record := range kafka.ReadTopic(t, stream.Name) {
					var message map[string]json.RawMessage
					if err := json.Unmarshal(record.Value, &message); err != nil {
						t.Fatal(err)
					}
					if i < copied {
						balance[string(record.Key)+string(message[images[0]])]++
					} else {
						balance[string(record.Key)+string(message[images[1]])]--
					}
				}
				maps.DeleteFunc(balance, func(_ string, count int) bool { return count == 0 })
				if len(balance) > 0 || copied < 100 {
					t.Errorf("%s: of %d rows, these are only in the snapshot (1) or the stream (-1): %.3000s", format, copied, fmt.Sprint(balance))
				}
			}(len(kafka.ReadTopic(t, stream.Name)))
		}
		sql := server.Connect(t, "")
		for _, database := range databases {
			for _, row := range sql.Rows("SELECT table_schema, table_name FROM information_schema.tables "+
				"WHERE table_schema LIKE ? AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')", database+"%") {
				sql.Exec("DELETE FROM " + harness.Quote(row[0].String) + "." + harness.Quote(row[1].String))
			}
		}
	})
}

func TestSnapshotOfATableWithNoKeyCountsEachRowOnce(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		database := server.NewDatabase(t)
		sql := server.Connect(t, database)
		fillNumbers(sql)
		sql.Exec("CREATE TABLE tally (n INT, v INT); INSERT INTO tally SELECT n % 100, 0 FROM numbers")
		stream := copyingStream(t, server, database+".*")
		stream.Config["snapshot"] = harness.Keys{"max_rows_per_second": 3000}
		stop := keepWriting(t, server.Connect(t, database), func(dice *rand.Rand) string {
			if dice.IntN(50) == 0 { // The snapshot needs a pause in the writes, and a longer one on a busy machine.
				return "DO SLEEP(0.3)"
			}
			return fmt.Sprintf([]string{
				"INSERT INTO tally VALUES (%d, 0); DO SLEEP(0.02)", "DELETE FROM tally WHERE n = %d LIMIT 1", "UPDATE tally SET v = v + 1 WHERE n = %d LIMIT 1",
			}[dice.IntN(3)], dice.IntN(100))
		})
		stream.CatchUp()
		stop()
		stream.CatchUp()

		balance := map[copiedRow]int{}
		for _, value := range stream.Dumped() {
			var m copyMessage
			if err := json.Unmarshal(value, &m); err != nil {
				t.Fatal(err)
			}
			if m.Source.Table == "tally" && m.Before != nil {
				balance[*m.Before]--
			}
			if m.Source.Table == "tally" && m.After != nil {
				balance[*m.After]++
			}
		}
		for row, count := range balance {
			if want := sql.Value("SELECT COUNT(*) FROM tally WHERE n = ? AND v = ?", row.N, row.V); want != fmt.Sprint(count) {
				t.Errorf("the messages add up to %d of %v, and SELECT finds %s", count, row, want)
			}
		}
		if len(balance) < 100 {
			t.Errorf("only %d distinct rows came", len(balance))
		}
	})
}

func TestSnapshotThroughDDL(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		database := server.NewDatabase(t)
		sql := server.Connect(t, database)
		fillNumbers(sql)
		for _, table := range []string{"t_busy", "t_dropped", "t_late"} {
			sql.Exec(fmt.Sprintf("CREATE TABLE %[1]s (n INT PRIMARY KEY, v INT); INSERT INTO %[1]s SELECT n, 0 FROM numbers", table))
		}
		stream := copyingStream(t, server, database+".t_*")
		stream.Config["snapshot"] = harness.Keys{"max_rows_per_second": 10} // so that the DDL finds it in t_busy
		process := stream.Start()
		process.AwaitLog(t, "streaming")
		harness.Eventually(t, "the copy to begin", func() bool { return len(stream.Dumped()) > 0 })
		// The new name lies before the cursor, and the new key reverses the order.
		sql.Exec("RENAME TABLE t_late TO t_ahead; DROP TABLE t_dropped; ALTER TABLE t_busy ADD r INT NOT NULL DEFAULT 0 FIRST")
		sql.Exec("SET sql_log_bin = 0; UPDATE t_busy SET r = -n; SET sql_log_bin = 1; ALTER TABLE t_busy DROP PRIMARY KEY, ADD PRIMARY KEY (r)")
		process.Stop()
		delete(stream.Config, "snapshot")
		stream.CatchUp()
		equalsTable(t, sql, stream.Dumped(), "t_busy", 2)
		equalsTable(t, sql, stream.Dumped(), "t_ahead", 1)
	})
}

// startSlowCopy returns a running stream that has sent some rows, and waits between its chunks.
func startSlowCopy(t *testing.T, server *harness.MySQL, table string) (*harness.Stream, *harness.Process) {
	stream := copyingStream(t, server, table)
	stream.Config["snapshot"] = harness.Keys{"max_rows_per_second": 100}
	process := stream.Start("--until", "caught-up")
	process.AwaitLog(t, "streaming")
	harness.Eventually(t, "the copy to begin", func() bool { return len(stream.Dumped()) > 0 })
	return stream, process
}

// No definition shows a collation. Under the first, capitals come before all small letters.
func TestSnapshotStartsAgainWhenACollationReordersTheKey(t *testing.T) {
	t.Parallel()
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		database := server.NewDatabase(t)
		sql := server.Connect(t, database)
		fillNumbers(sql)
		sql.Exec(`CREATE TABLE t (n INT, v INT, a VARCHAR(9) CHARSET latin1 COLLATE latin1_bin NOT NULL PRIMARY KEY);
			INSERT INTO t SELECT n, 0, CONCAT(IF(n < 280, 'Z', 'a'), n) FROM numbers WHERE n < 300`)
		stream, process := startSlowCopy(t, server, database+".t")
		sql.Exec("ALTER TABLE t MODIFY a VARCHAR(9) CHARSET latin1 COLLATE latin1_general_ci NOT NULL")
		if code := process.Wait(); code != 0 {
			t.Fatalf("exit code %d", code)
		}
		equalsTable(t, sql, stream.Dumped(), "t", 2)
	})
}

// The server has ended the SELECT, and so lets DDL through, while its rows wait in the socket.
func TestSnapshotOfATableWithNoKeySendsNoRowAfterItsTruncation(t *testing.T) {
	t.Parallel()
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		database := server.NewDatabase(t)
		sql := server.Connect(t, database)
		fillNumbers(sql)
		sql.Exec("CREATE TABLE t (n INT, v INT); INSERT INTO t SELECT n, 0 FROM numbers WHERE n < 300")
		stream, process := startSlowCopy(t, server, database+".t")
		sql.Exec("TRUNCATE t; INSERT INTO t VALUES (1000, 1)")
		if code := process.Wait(); code != 0 {
			t.Fatalf("exit code %d", code)
		}
		stream.CatchUp()
		values := stream.Dumped()
		if since := values[slices.IndexFunc(values, func(v []byte) bool { return bytes.Contains(v, []byte("TRUNCATE")) })+1:]; len(since) != 1 {
			t.Errorf("%d messages follow TRUNCATE, want 1", len(since))
		} else {
			equalsTable(t, sql, since, "t", 1)
		}
	})
}

// The stream goes back to before the rename for one sink, while the other is
// half way through the table under its new name.
func TestSnapshotOfARenamedTableWithOneSinkBehind(t *testing.T) {
	t.Parallel()
	server := harness.SharedMySQL(t, harness.MySQL84)
	database := server.NewDatabase(t)
	sql := server.Connect(t, database)
	fillNumbers(sql)
	for _, table := range []string{"t_busy", "t_late"} {
		sql.Exec(fmt.Sprintf("CREATE TABLE %[1]s (n INT PRIMARY KEY, v INT); INSERT INTO %[1]s SELECT n, 0 FROM numbers WHERE n < 300", table))
	}
	stream := copyingStream(t, server, database+".t_*")
	stream.AddSink(harness.Keys{"type": "file", "name": "second", "dir": "second"})
	both := stream.Config["sinks"].([]harness.Keys)
	copyInto := func(table string, rowsPerSecond int) {
		stream.Config["snapshot"] = harness.Keys{"max_rows_per_second": rowsPerSecond}
		process := stream.Start()
		process.AwaitLog(t, "streaming")
		harness.Eventually(t, "the copy to reach "+table, func() bool {
			versions, _ := foldCopy(t, stream.Dumped(), table)
			return len(versions) > 0
		})
		process.Stop()
	}
	copyInto("t_busy", 4) // so slowly that it is stopped before t_late
	// Enough binlog that the copier is at work before the stream meets the rename again.
	sql.Exec("CREATE TABLE filler SELECT a.n FROM numbers a, numbers b WHERE b.n < 200; RENAME TABLE t_late TO t_ahead")
	stream.Config["sinks"] = both[:1]
	copyInto("t_ahead", 100)

	stream.Config["sinks"] = both
	delete(stream.Config, "snapshot")
	stream.CatchUp()
	second := *stream
	second.DumpDir = filepath.Join(stream.Dir, "second")
	for _, values := range [][][]byte{stream.Dumped(), second.Dumped()} {
		equalsTable(t, sql, values, "t_busy", 1)
		equalsTable(t, sql, values, "t_ahead", 1)
	}
}

func TestSnapshotOfRowsThatAreLoggedInPart(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		database := server.NewDatabase(t)
		sql, writer := server.Connect(t, database), server.Connect(t, database)
		fillNumbers(sql)
		sql.Exec("CREATE TABLE form (n INT PRIMARY KEY, v INT, other INT); INSERT INTO form SELECT n, n, 0 FROM numbers")
		writer.Exec("SET binlog_row_image = 'MINIMAL'")
		stream := copyingStream(t, server, database+".form")
		stop := keepWriting(t, writer, func(dice *rand.Rand) string {
			return fmt.Sprintf("UPDATE form SET other = other + 1 WHERE n %% 50 = %d", dice.IntN(50))
		})
		stream.CatchUp()
		stop()
		// No update shows v, so each row has to come from the snapshot.
		if copied := strings.Count(fmt.Sprintf("%s", stream.Dumped()), `"op":"r"`); copied != 1000 {
			t.Errorf("%d of 1000 rows were copied", copied)
		}
	})
}

// The server waits for a semi-sync replica that never comes, so the update is in
// the binlog, and in the stream, while SELECT still finds the row as it was.
func TestSnapshotNeverOverwritesACommitThatIsNotVisibleYet(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]struct {
		harness.Version
		harness.MySQLOptions
	}{
		"GTIDs":                 {harness.MySQL84, harness.MySQLOptions{SemiSync: true}},
		"no GTIDs":              {harness.MySQL84, harness.MySQLOptions{SemiSync: true, NoGTIDs: true}},
		"GTIDs being turned on": {harness.MySQL84, harness.MySQLOptions{SemiSync: true, Flags: []string{"--gtid-mode=ON_PERMISSIVE"}}},
		"MariaDB":               {harness.MariaDB, harness.MySQLOptions{SemiSync: true, Flags: []string{"--rpl-semi-sync-master-wait-point=AFTER_SYNC"}}},
	} {
		t.Run(name, func(t *testing.T) {
			server := harness.StartMySQL(t, options.Version, options.MySQLOptions)
			admin, set := server.Connect(t, ""), "SET GLOBAL rpl_semi_sync_source_"
			if options.Version == harness.MariaDB {
				set = "SET GLOBAL rpl_semi_sync_master_"
			}
			admin.Exec(set + "enabled = OFF")
			for _, key := range []string{"PRIMARY KEY (n)", "UNIQUE (n)", "KEY (n)"} {
				t.Run(key, func(t *testing.T) {
					database := server.NewDatabase(t)
					sql := server.Connect(t, database)
					sql.Exec("CREATE TABLE t (n INT NOT NULL, v INT, " + key + "); INSERT INTO t (n, v) VALUES (1, 0), (2, 0)")
					sql.Exec("CREATE TABLE unrelated (n INT)")
					stream := harness.NewStream(t, server.MySQL, database+".t")
					stream.ToFile()
					stream.CatchUp()
					process := stream.Start()

					admin.Exec(set + "timeout = 3600000; " + set + "enabled = ON")
					committed, writer := make(chan error), server.Connect(t, database)
					go func() { committed <- writer.Try("UPDATE t SET v = 1 WHERE n = 1") }()
					harness.Eventually(t, "the update to be delivered", func() bool { return len(stream.Dumped()) > 0 })
					if v := sql.Value("SELECT v FROM t WHERE n = 1"); v != "0" {
						t.Fatalf("the update shows already: v is %s", v)
					}
					mustRun(t, stream, "snapshot", database+".t")
					harness.Eventually(t, "the request to be taken up", func() bool {
						return !strings.Contains(mustRun(t, stream, "snapshot", "status", "--json"), `"waiting"`)
					})
					// Later commits move the binlog's end, and are not visible either.
					const later = 3
					for range later {
						writer := server.Connect(t, database)
						go func() { committed <- writer.Try("INSERT INTO unrelated VALUES (1)") }()
						time.Sleep(150 * time.Millisecond) // time enough to do the wrong thing
					}
					admin.Exec(set + "enabled = OFF")
					for range 1 + later {
						if err := <-committed; err != nil {
							t.Fatal(err)
						}
					}
					// Stopped before its last row, the snapshot of a table with no key would begin
					// again.
					harness.Eventually(t, "the copy to end", func() bool {
						_, copies := foldCopy(t, stream.Dumped(), "t")
						return copies[2] > 0
					})
					process.Stop()
					stream.CatchUp()
					equalsTable(t, sql, stream.Dumped(), "t", 1)
				})
			}
		})
	}
}

func mustRun(t *testing.T, stream *harness.Stream, args ...string) string {
	t.Helper()
	result := stream.Run(args...)
	if result.Code != 0 {
		t.Fatalf("%q: exit code %d: %s", args, result.Code, result.Stderr)
	}
	return result.Stdout
}

func TestSnapshotsOnRequest(t *testing.T) {
	t.Parallel()
	server := harness.StartMySQL(t, harness.MySQL84, harness.MySQLOptions{})
	database := server.NewDatabase(t)
	sql := server.Connect(t, database)
	fillNumbers(sql)
	for _, table := range []string{"first", "second"} {
		sql.Exec(fmt.Sprintf("CREATE TABLE %[1]s (n INT PRIMARY KEY, v INT); INSERT INTO %[1]s SELECT n, 0 FROM numbers WHERE n < 100", table))
	}
	stream := copyingStream(t, server.MySQL, database+".first")
	seen := 0
	copies := func(step string, first, second int) {
		t.Helper()
		stream.CatchUp()
		values := stream.Dumped()
		_, ofFirst := foldCopy(t, values[seen:], "first")
		_, ofSecond := foldCopy(t, values[seen:], "second")
		seen = len(values)
		if len(ofFirst) != first || len(ofSecond) != second {
			t.Fatalf("%s: %d and %d rows were copied, want %d and %d", step, len(ofFirst), len(ofSecond), first, second)
		}
	}
	copies("the start", 100, 0)
	copies("a restart", 0, 0)

	stream.Source["tables"] = []string{database + ".first", database + ".second"}
	copies("a table was added", 0, 100)

	sql.Exec("RENAME TABLE second TO parked")
	copies("a table was renamed away", 0, 0)
	sql.Exec("RENAME TABLE parked TO second")
	mustRun(t, stream, "snapshot", database+".second")
	copies("a table that the stream has yet to see", 0, 100)

	mustRun(t, stream, "snapshot", database+".first", "--where", "n < 10 OR n > 89 -- both ends")
	copies("a condition", 20, 0)

	mustRun(t, stream, "snapshot", database+".first", "--where", "(SELECT n FROM "+database+".numbers) = first.n")
	mustRun(t, stream, "snapshot", database+".second")
	copies("a condition that fails", 0, 100)
	if status := mustRun(t, stream, "snapshot", "status"); !strings.Contains(status, "more than 1 row") {
		t.Errorf("the status does not tell of the failure: %s", status)
	}

	stream.Config["snapshot"] = harness.Keys{"max_rows_per_second": 1}
	mustRun(t, stream, "snapshot", database+".*")
	mustRun(t, stream, "snapshot", "cancel")
	stream.CatchUp() // it would take minutes otherwise
	seen = len(stream.Dumped())
	delete(stream.Config, "snapshot")
	copies("after a cancel", 0, 0)

	for _, args := range [][]string{{database + ".numbers"}, {database + ".first", "--where", "nonsense"}} {
		if result := stream.Run(append([]string{"snapshot"}, args...)...); result.Code == 0 {
			t.Errorf("%q was taken", args)
		}
	}

	sql.Exec("ALTER TABLE first ADD other INT FIRST; UPDATE first SET v = 7; FLUSH BINARY LOGS")
	file, _ := sql.BinlogEnd()
	harness.Eventually(t, "the purge", func() bool {
		sql.Exec("PURGE BINARY LOGS TO ?", file)
		return sql.Value("SHOW BINARY LOGS") == file
	})
	if result := stream.Run("run", "--until", "caught-up"); result.Code != 1 || !strings.Contains(result.Stderr, "position set snapshot") {
		t.Fatalf("after a purge: exit code %d: %s", result.Code, result.Stderr)
	}
	mustRun(t, stream, "position", "set", "snapshot", "--yes")
	before := seen
	copies("a purged position", 100, 100)
	equalsTable(t, sql, stream.Dumped()[before:], "first", 1)
	if status := mustRun(t, stream, "snapshot", "status", "--json"); !strings.Contains(status, file) {
		t.Errorf("the status does not record the gap up to %s: %s", file, status)
	}
}
