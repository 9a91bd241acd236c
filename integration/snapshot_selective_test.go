package integration_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// addSelectiveSink adds a file sink with some operations, and returns a reader of its messages.
func addSelectiveSink(stream *harness.Stream, operations ...string) (dumped func() [][]byte) {
	name := strings.Join(operations, "-")
	stream.AddSink(harness.Keys{"type": "file", "name": name, "dir": name, "operations": operations})
	reader := *stream
	reader.DumpDir = filepath.Join(stream.Dir, name)
	return reader.Dumped
}

// arrivals counts, by n, a table's messages that have an after image and one of the given ops.
func arrivals(t *testing.T, values [][]byte, table, ops string) map[int]int {
	t.Helper()
	counts := map[int]int{}
	for _, value := range values {
		var m copyMessage
		if err := json.Unmarshal(value, &m); err != nil {
			t.Fatal(err)
		}
		if m.Source.Table == table && m.After != nil && strings.Contains(ops, m.Op) {
			counts[m.After.N]++
		}
	}
	return counts
}

// expectRows fails unless each n below rows has arrived, and at most the given number of times.
func expectRows(t *testing.T, sink string, counts map[int]int, rows, most int) {
	t.Helper()
	for n := range rows {
		if counts[n] < 1 || counts[n] > most {
			t.Errorf("sink %s got row %d %d times", sink, n, counts[n])
			return
		}
	}
}

// copyAmidWrites runs a stream until it has caught up. It holds each query of the locked
// tables back, and commits the writes before and after it. So every chunk's rows change
// while it is read, and the writes are as few on a slow machine as on a fast one.
func copyAmidWrites(t *testing.T, stream *harness.Stream, sql *harness.Conn, locks, writes string) {
	t.Helper()
	const waiting = "SELECT COUNT(*) FROM information_schema.processlist " +
		"WHERE state = 'Waiting for table metadata lock' AND LOCATE(DATABASE(), info)"
	lock, commit := "LOCK TABLES "+locks+"; ", writes+"; COMMIT; "
	sql.Exec("SET autocommit = 0; " + lock)
	process := stream.Start("--until", "caught-up")
	for process.Running() {
		harness.Eventually(t, "a query or the stream's end", func() bool { return sql.Value(waiting) != "0" || !process.Running() })
		sql.Exec(commit + "UNLOCK TABLES; " + lock + commit)
	}
	sql.Exec("UNLOCK TABLES")
	if code := process.Wait(); code != 0 {
		t.Fatalf("exit code %d", code)
	}
}

func TestSnapshotReachesSinksThatDropChanges(t *testing.T) {
	t.Parallel()
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		kafka, database := harness.SharedKafka(t), server.NewDatabase(t)
		sql := server.Connect(t, database)
		fillNumbers(sql)
		for _, table := range []string{"updated", "replaced", "outbox"} {
			sql.Exec(fmt.Sprintf("CREATE TABLE t_%[1]s (n INT PRIMARY KEY, v INT); INSERT INTO t_%[1]s SELECT n, 0 FROM numbers WHERE n < 100", table))
		}
		stream := copyingStream(t, server, database+".t_*")
		stream.Pipeline["buffer"] = "8MiB"
		stream.Config["snapshot"] = harness.Keys{"max_rows_per_second": 200}
		inserts, deletes := addSelectiveSink(stream, "snapshot", "insert"), addSelectiveSink(stream, "snapshot", "delete")
		updates, onlyRows := addSelectiveSink(stream, "snapshot", "update"), addSelectiveSink(stream, "snapshot")
		events := stream.Name + "-events"
		stream.ToKafka(kafka)["outbox"] = harness.Keys{
			"tables": database + ".t_outbox", "topic": events, "key_column": "n", "payload_column": "n", "headers": []string{},
		}
		copyAmidWrites(t, stream, server.Connect(t, database), "t_updated WRITE, t_outbox WRITE, t_replaced WRITE, numbers READ",
			"UPDATE t_updated SET v = v + 1; UPDATE t_outbox SET v = v + 1; "+
				"DELETE FROM t_replaced WHERE n % 10 = 0; INSERT INTO t_replaced SELECT n * 10, 1 FROM numbers WHERE n < 10")
		stream.CatchUp()

		equalsTable(t, sql, stream.Dumped(), "t_updated", 1)
		equalsTable(t, sql, updates(), "t_updated", 1)
		expectRows(t, "insert", arrivals(t, inserts(), "t_updated", "cr"), 100, 1)
		expectRows(t, "update", arrivals(t, updates(), "t_replaced", "r"), 100, 1)
		for _, table := range []string{"t_updated", "t_replaced"} {
			expectRows(t, "delete", arrivals(t, deletes(), table, "r"), 100, 1)
			expectRows(t, "snapshot", arrivals(t, onlyRows(), table, "r"), 100, 1)
		}
		published := map[int]int{}
		for _, record := range kafka.ReadTopic(t, events) {
			n, err := strconv.Atoi(string(record.Value))
			if err != nil {
				t.Fatal(err)
			}
			published[n]++
		}
		expectRows(t, "outbox", published, 100, 1)
	})
}

func TestSnapshotFollowsMovedKeysForASinkWithoutUpdates(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		for _, killed := range []bool{false, true} {
			database := server.NewDatabase(t)
			sql := server.Connect(t, database)
			fillNumbers(sql)
			sql.Exec("CREATE TABLE t (id INT PRIMARY KEY, n INT, v INT); INSERT INTO t SELECT n, n, 0 FROM numbers")
			stream := copyingStream(t, server, database+".t")
			stream.Pipeline["buffer"] = "8MiB"
			stream.Config["snapshot"] = harness.Keys{"max_rows_per_second": 4}
			inserts := addSelectiveSink(stream, "snapshot", "insert")
			process := stream.Start()
			process.AwaitLog(t, "streaming")
			harness.Eventually(t, "the first chunk", func() bool { return len(inserts()) > 0 })
			sql.Exec("UPDATE t SET id = -id WHERE n >= 990; UPDATE t SET id = id - 5000, v = 1 WHERE n >= 995")
			harness.Eventually(t, "the updates", func() bool { return len(arrivals(t, stream.Dumped(), "t", "c")) == 10 })
			most := 1
			if killed {
				most = 2 // the table starts again if the moved rows were still owed
				process.Kill()
			} else {
				harness.Eventually(t, "the moved rows", func() bool { return arrivals(t, inserts(), "t", "r")[999] > 0 })
				process.Stop()
			}
			delete(stream.Config, "snapshot")
			stream.CatchUp()
			expectRows(t, "insert", arrivals(t, inserts(), "t", "r"), 1000, most)
			equalsTable(t, sql, stream.Dumped(), "t", 1)
		}
	})
}

func TestChangesOfAKeylessTableAreWithheldOnlyForItsSnapshot(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		database := server.NewDatabase(t)
		sql := server.Connect(t, database)
		fillNumbers(sql)
		sql.Exec("CREATE TABLE tally (n INT, v INT); INSERT INTO tally VALUES (0, 0)")
		stream := copyingStream(t, server, database+".*")
		stream.Config["snapshot"] = harness.Keys{"max_rows_per_second": 4}
		changes, log := addSelectiveSink(stream, "insert", "update", "delete"), addSelectiveSink(stream, "snapshot", "insert")
		process := stream.Start()
		process.AwaitLog(t, "streaming")
		sql.Exec("INSERT INTO tally VALUES (1, 0), (2, 0); DELETE FROM tally WHERE n = 2")
		process.Stop()
		delete(stream.Config, "snapshot")
		stream.CatchUp()

		equalsTable(t, sql, stream.Dumped(), "tally", 1)
		expectRows(t, "insert", arrivals(t, log(), "tally", "cr"), 3, 1)
		if got := changes(); len(got) != 3 {
			t.Errorf("the sink with no snapshot got %q, want two inserts and a deletion", got)
		}
	})
}
