package integration_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

type rowMessage struct {
	Op            string
	Before, After json.RawMessage
}

func rowMessages(t *testing.T, values [][]byte) (messages []rowMessage) {
	t.Helper()
	for _, value := range values {
		var m rowMessage
		if err := json.Unmarshal(value, &m); err != nil {
			t.Fatalf("%s: %v", value, err)
		}
		if m.Op != "ddl" {
			messages = append(messages, m)
		}
	}
	return messages
}

func expectChanges(t *testing.T, values [][]byte, want string) {
	t.Helper()
	var got []string
	for _, m := range rowMessages(t, values) {
		got = append(got, fmt.Sprintf("%s %s %s", m.Op, m.Before, m.After))
	}
	if strings.Join(strings.Fields(strings.Join(got, " ")), " ") != strings.Join(strings.Fields(want), " ") {
		t.Errorf("got\n%s\nwant%s", strings.Join(got, "\n"), want)
	}
}

func filterOn(table, where string) []harness.Keys {
	return []harness.Keys{{"tables": []string{table}, "where": where}}
}

// Table plain can use the direct encoding path, and table private cannot.
func TestRowsEnterAndLeaveAFilter(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		kafka, database := harness.SharedKafka(t), server.NewDatabase(t)
		sql, stream := server.Connect(t, database), harness.NewStream(t, server, database+".*")
		stream.ToKafka(kafka)["rename_columns"] = harness.Keys{"v": "value"}
		maps.Copy(stream.Source, harness.Keys{
			"start": "snapshot", "skip_unchanged": true,
			"filters":         slices.Concat(filterOn(database+".plain", "v > 0"), filterOn(database+".private", "tenant = 1 AND email LIKE '%.eu'")),
			"exclude_columns": []string{database + ".private.*", "!*.id", "!*.email", "!*.v"},
			"mask_columns":    []harness.Keys{{"columns": []string{"*.email"}, "with": "fixed", "value": "*"}},
		})
		sql.Exec(`CREATE TABLE plain (id INT PRIMARY KEY, v INT); INSERT INTO plain VALUES (1, 1), (2, 0), (3, NULL);
			CREATE TABLE private (tenant INT, id INT PRIMARY KEY, email VARCHAR(20), seen INT, v INT);
			INSERT INTO private VALUES (1, 1, 'a.eu', 0, 0), (2, 2, 'b.eu', 0, 0), (1, 3, 'c.us', 0, 0)`)
		stream.CatchUp()
		sql.Exec(`INSERT INTO plain VALUES (4, 4); INSERT INTO plain VALUES (5, 0); INSERT INTO plain VALUES (6, 0), (7, 7);
			UPDATE plain SET v = 2 WHERE id = 2; UPDATE plain SET v = NULL WHERE id = 1; UPDATE plain SET v = -1 WHERE id = 3;
			UPDATE plain SET v = 5 WHERE id = 4; UPDATE plain SET id = id + 10 WHERE id IN (4, 5);
			UPDATE plain SET id = id + 10, v = 7 - v WHERE id IN (6, 7) ORDER BY id; DELETE FROM plain WHERE id < 3 ORDER BY id;
			UPDATE private SET seen = 1; UPDATE private SET email = 'z.eu' WHERE id = 1; UPDATE private SET v = 1 WHERE id = 1;
			UPDATE private SET tenant = 3 - tenant WHERE id < 3 ORDER BY id;
			CREATE TABLE _plain_gho LIKE plain; INSERT INTO _plain_gho VALUES (20, 0), (21, 1)`)
		stream.CatchUp()
		expectChanges(t, stream.Produced(kafka), `
			r null {"id":1,"value":1}
			r null {"id":1,"email":"*","value":0}
			c null {"id":4,"value":4}
			c null {"id":7,"value":7}
			c null {"id":2,"value":2}
			d {"id":1,"value":1} null
			u {"id":4,"value":4} {"id":4,"value":5}
			d {"id":4,"value":5} null
			c null {"id":14,"value":5}
			c null {"id":16,"value":7}
			d {"id":7,"value":7} null
			d {"id":2,"value":2} null
			u {"id":1,"email":"*","value":0} {"id":1,"email":"*","value":1}
			d {"id":1,"email":"*","value":1} null
			c null {"id":2,"email":"*","value":0}
			c null {"id":21,"value":1}`)
	})
}

// Rows cross the filter all the time, by a column that is not sent, while their chunks are read.
func TestFilteredSnapshotOfABusyTable(t *testing.T) {
	const where = "state <> 0 AND n % 7 <> 3"
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		kafka, database := harness.SharedKafka(t), server.NewDatabase(t)
		sql, stream := server.Connect(t, database), copyingStream(t, server, database+".t")
		stream.ToKafka(kafka)
		maps.Copy(stream.Source, harness.Keys{"filters": filterOn("*.t", where), "skip_unchanged": true, "exclude_columns": []string{database + ".t.state"}})
		fillNumbers(sql)
		sql.Exec("CREATE TABLE t (state INT, n INT PRIMARY KEY, v INT); INSERT INTO t SELECT a.n % 3, a.n + 1000 * b.n, 0 FROM numbers a, numbers b WHERE b.n < 3")
		stop := keepWriting(t, server.Connect(t, database), func(dice *rand.Rand) string {
			return fmt.Sprintf([]string{
				"UPDATE t SET state = (state + 1) %% 3 WHERE n %% 50 = %d %% 50",
				"UPDATE t SET v = v + 1 WHERE n %% 50 = %d %% 50",
				"DELETE FROM t WHERE n BETWEEN %d AND %[1]d + 5",
				"REPLACE INTO t VALUES (%[1]d %% 3, %[1]d, 7)",
				"UPDATE IGNORE t SET n = 3500 - n WHERE n BETWEEN %d AND %[1]d + 20",
			}[dice.IntN(5)], dice.IntN(3000))
		})
		stream.CatchUp()
		stop()
		stream.CatchUp()

		folded := map[int]string{}
		for _, m := range rowMessages(t, stream.Produced(kafka)) {
			var before, after *struct{ N int }
			_, _ = json.Unmarshal(m.Before, &before), json.Unmarshal(m.After, &after)
			if string(m.Before) == string(m.After) {
				t.Errorf("an update changes nothing: %s", m.After)
			}
			if after == nil {
				delete(folded, before.N)
			} else {
				folded[after.N] = string(m.After)
			}
		}
		var want []string
		for _, row := range sql.Rows("SELECT n, v FROM t WHERE " + where) {
			want = append(want, fmt.Sprintf(`{"n":%s,"v":%s}`, row[0].String, row[1].String))
		}
		if got := slices.Sorted(maps.Values(folded)); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			t.Errorf("the topic folds to %d rows, which are not the %d of the filtered table", len(got), len(want))
		}
	})
}

func TestVerifyAndRepairFilteredAndShapedRows(t *testing.T) {
	server := harness.SharedMySQL(t, harness.Versions()[0])
	formats := verifiedFormats(t)
	keyFormats := map[string]string{"json": "string", "canal-json": "string", "maxwell": "string", "debezium flat": "string", "avro": "json"}
	for name, sink := range formats {
		if keyFormats[name] == "" && !harness.Exhaustive() {
			continue
		}
		t.Run(name, func(t *testing.T) {
			v := newVerified(t, server, sink)
			if keyFormat := keyFormats[name]; keyFormat != "" {
				v.sink["key_format"] = keyFormat
			}
			v.sink["rename_columns"], v.sink["add_columns"] = harness.Keys{"id": "pk", "*.t.v": "value"}, harness.Keys{"region": "eu"}
			v.Source["filters"], v.Source["exclude_columns"] = filterOn(v.database+".t", "live"), []string{v.database + ".t.live"}
			v.sql.Exec(`CREATE TABLE t (live BOOL, id INT, code VARCHAR(9) DEFAULT 'a|b', v INT, PRIMARY KEY (id, code));
				INSERT INTO t (live, id, v) VALUES (1, 1, 0), (1, 2, 0), (0, 3, 0), (0, 4, 0), (1, 5, 0), (1, 6, 0);
				CREATE TABLE u (id VARCHAR(9) PRIMARY KEY); INSERT INTO u VALUES (''), ('x|y')`)
			v.CatchUp()
			v.Start()
			v.sql.Exec("UPDATE t SET id = 16, code = 'c' WHERE id = 6; UPDATE t SET live = 0 WHERE id = 5; UPDATE u SET id = 'z' WHERE id <> ''")
			v.expect(v.verify(0), map[string]string{"t": "equal", "u": "equal"})

			v.unlogged("UPDATE t SET live = 1 - live WHERE id IN (1, 3); UPDATE t SET v = 1 WHERE id IN (2, 4); DELETE FROM u WHERE id = ''")
			v.expect(v.verify(1, "--repair"), map[string]string{
				"t": `different missing:{"id":3,"code":"a|b"} stale:{"id":2,"code":"a|b"} extra:{"id":1,"code":"a|b"}`, "u": `different extra:{"id":""}`,
			})
			found := v.verify(0)
			v.expect(found, map[string]string{"t": "equal", "u": "equal"})
			if found["t"].Rows != 3 || len(found["t"].Notes) > 0 {
				t.Errorf("got %+v, want 3 rows that are compared whole", found["t"])
			}
		})
	}
}

func TestAFilterThatCannotBeEvaluatedStopsTheStream(t *testing.T) {
	t.Parallel()
	server := harness.SharedMySQL(t, harness.Versions()[0])
	database := server.NewDatabase(t)
	sql, stream := server.Connect(t, database), harness.NewStream(t, server, database+".*")
	stream.ToFile()
	fails := func(want string, args ...string) {
		t.Helper()
		if result := stream.Run(args...); result.Code == 0 || !strings.Contains(strings.Join(strings.Fields(result.Stdout+result.Stderr), " "), want) {
			t.Fatalf("%q: exit code %d, want an error with %q\n%s%s", args, result.Code, want, result.Stdout, result.Stderr)
		}
	}
	run := []string{"run", "--until", "caught-up"}
	sql.Exec("CREATE TABLE t (id INT PRIMARY KEY, state INT, body BLOB)")
	for want, filters := range map[string][]harness.Keys{
		"there is no column":        filterOn(database+".t", "stat = 1"),
		"is used as a number":       filterOn(database+".t", "state = 'paid'"),
		"matches no captured table": filterOn(database+".tt", "state = 1"),
	} {
		stream.Source["filters"] = filters
		fails(want, "check")
		fails(want, run...)
	}

	stream.Source["filters"] = filterOn(database+".t", "state = 1")
	stream.CatchUp()
	sql.Exec("INSERT INTO t VALUES (1, 1, NULL), (2, 0, 'x'); ALTER TABLE t CHANGE state phase INT; INSERT INTO t VALUES (3, 1, NULL), (4, 0, NULL)")
	fails("source.filters[0].where is not valid for table", run...)
	stream.Source["filters"] = filterOn(database+".t", "phase = 1")
	stream.CatchUp()

	sql.Exec(`SET binlog_row_image = NOBLOB; UPDATE t SET phase = 1 WHERE id = 2;
		SET binlog_row_image = MINIMAL; UPDATE t SET body = 'y' WHERE id = 4;
		SET binlog_row_image = FULL; DELETE FROM t WHERE id = 1`)
	for _, want := range []string{"the binlog omits its column body", "the binlog omits column phase"} {
		fails(want, run...)
		if result := stream.Run("position", "set", "next", "--yes"); result.Code != 0 {
			t.Fatal(result.Stdout, result.Stderr)
		}
	}
	stream.CatchUp()
	expectChanges(t, stream.Dumped(), `
		c null {"id":1,"state":1,"body":null}
		c null {"id":3,"phase":1,"body":null}
		d {"id":1,"phase":1,"body":null} null`)
}

// The replica has the rows as they were before they crossed the filter, by a column that is not sent.
func (r replicated) testFiltered(t *testing.T) {
	database, sql := r.newTables(t, map[string]string{"t": "PRIMARY KEY (n)"})
	r.onReplica(t, "STOP REPLICA")
	sql.Exec("UPDATE t SET v = n % 2")
	start := r.untilNow(sql)
	stream := copyingStream(t, r.source.MySQL, database+".t")
	stream.Config["snapshot"] = harness.Keys{"url": r.replica.URL()}
	stream.Source["filters"], stream.Source["exclude_columns"] = filterOn(database+".t", "v = 1"), []string{database + ".t.v"}
	stream.Start()
	awaitSnapshotStatus(t, stream, "behind the start of the snapshot")
	sql.Exec("UPDATE t SET v = 1 - v WHERE n < 200")
	harness.Eventually(t, "the stream to flow", func() bool { return len(stream.Dumped()) == 200 })
	r.onReplica(t, start)
	harness.Eventually(t, "the last row to be copied", func() bool { return countContaining(stream.Dumped(), `"n":999,`) > 0 })
	r.onReplica(t, "STOP REPLICA; START REPLICA")
	if copied := countContaining(stream.Dumped(), `"op":"r"`); copied != 400 {
		t.Errorf("%d rows were copied, want the 400 that match and have not changed", copied)
	}
}
