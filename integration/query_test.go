package integration_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// Each format has its own stream, so json and debezium-json use the direct encoding path.
func TestEachRowHasItsOwnStatement(t *testing.T) {
	t.Parallel()
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		database := server.NewDatabase(t)
		sql := server.Connect(t, database)
		sql.Exec("SET NAMES utf8mb4; CREATE TABLE t (id INT PRIMARY KEY, note LONGBLOB); CREATE TABLE hidden (id INT)")
		sql.Exec("CREATE TRIGGER copy AFTER INSERT ON hidden FOR EACH ROW INSERT INTO t VALUES (NEW.id, '')")
		streams := map[string]*harness.Stream{}
		for _, format := range []string{"json", "debezium-json", "maxwell"} {
			stream := harness.NewStream(t, server, database+".t")
			maps.Copy(stream.ToFile(), harness.Keys{"format": format, "include_query": true, "operations": []string{"insert"}})
			stream.Pipeline["buffer"], streams[format] = "256KiB", stream
			stream.CatchUp()
		}

		logs := "binlog_rows_query_log_events"
		if server.Version == harness.MariaDB {
			logs = "binlog_annotate_row_events"
		}
		want := map[int]string{}
		run := func(statement string, ids ...int) {
			sql.Exec(statement)
			for _, id := range ids {
				want[id] = strings.ToValidUTF8(statement, "\uFFFD")
			}
		}
		run("SET " + logs + " = ON")
		run("INSERT /* \"é😀\"\n */ INTO t VALUES (1, ''), (2, '')", 1, 2)
		run("INSERT INTO t VALUES (3, _binary'\xff')", 3)
		run("BEGIN; INSERT INTO t VALUES (4, ''); SAVEPOINT s; INSERT INTO t VALUES (-1, ''); ROLLBACK TO s")
		want[4] = "INSERT INTO t VALUES (4, '')"
		run("INSERT INTO hidden VALUES (5), (6)", 5, 6)
		run("INSERT INTO t VALUES (7, '"+strings.Repeat("x", 100_000)+"'), (8, ''), (9, '')", 7, 8, 9)
		run("SET " + logs + " = OFF; INSERT INTO t VALUES (10, ''); SET " + logs + " = ON; COMMIT")
		want[10] = ""
		xid := "'" + database + "'"
		run("XA START " + xid)
		run("INSERT INTO t VALUES (11, '')", 11)
		run("XA END " + xid + "; XA PREPARE " + xid + "; XA COMMIT " + xid)

		for format, stream := range streams {
			stream.CatchUp()
			got := map[int]string{}
			for _, text := range stream.Dumped() {
				var m struct {
					After, Data struct{ ID int }
					Source      struct{ Query string }
					Query       string
				}
				if err := json.Unmarshal(text, &m); err != nil {
					t.Fatal(err)
				}
				got[m.After.ID+m.Data.ID] = m.Query + m.Source.Query
			}
			if !maps.Equal(got, want) {
				t.Errorf("%s: got\n%.60v\nwant\n%.60v", format, got, want)
			}
		}
	})
}

func TestAStatementBesideColumnRulesNeedsConsent(t *testing.T) {
	t.Parallel()
	server := harness.SharedMySQL(t, harness.MySQL84)
	database := server.NewDatabase(t)
	server.Connect(t, database).Exec("CREATE TABLE t (id INT PRIMARY KEY, pin INT)")
	pin := []string{database + ".t.pin"}
	for key, rule := range (harness.Keys{"mask_columns": []harness.Keys{{"columns": pin}}, "exclude_columns": pin, "include_columns": pin}) {
		stream := harness.NewStream(t, server, database+".*")
		sink := stream.ToFile()
		sink["include_query"], stream.Source[key] = true, rule
		if result := stream.Run("run"); result.Code != 2 || !strings.Contains(result.Stderr, key) || !strings.Contains(result.Stderr, "allow_unmasked_query") {
			t.Errorf("%s: exit code %d\n%s", key, result.Code, result.Stderr)
		}
		sink["allow_unmasked_query"] = true
		if result := stream.Run("check"); result.Code != 0 || !strings.Contains(result.Stdout, "binlog_rows_query_log_events is OFF") {
			t.Errorf("%s: exit code %d\n%s%s", key, result.Code, result.Stdout, result.Stderr)
		}
	}
}

func TestTopicsOfEmptyTablesInTheListedDatabases(t *testing.T) {
	t.Parallel()
	server, kafka := harness.SharedMySQL(t, harness.Versions()[0]), harness.SharedKafka(t)
	listed, other, table := server.NewDatabase(t), server.NewDatabase(t), harness.Name("t")
	for _, database := range []string{listed, other} {
		server.Connect(t, database).Exec("CREATE TABLE " + table + " (id INT PRIMARY KEY); CREATE TABLE hidden (id INT)")
	}
	stream := harness.NewStream(t, server, "*."+table)
	stream.Source["databases"] = []string{" " + strings.ToUpper(listed), "/none|such/"}
	stream.AddSink(harness.Keys{"type": "kafka", "brokers": kafka.Addrs, "create_topics_at_start": true, "ddl": "none"})
	stream.CatchUp()

	var got []string
	admin := kadm.NewClient(kafka.Client(t))
	harness.Eventually(t, "the broker to list a topic", func() bool {
		topics, _ := admin.ListTopics(t.Context())
		got = slices.DeleteFunc(topics.Names(), func(name string) bool { return !strings.HasPrefix(name, stream.Name+".") })
		return len(got) > 0
	})
	if want := []string{stream.Name + "." + listed + "." + table}; !slices.Equal(got, want) {
		t.Errorf("topics: %q, want %q", got, want)
	}
}
