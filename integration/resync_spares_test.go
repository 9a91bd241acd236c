package integration_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

func TestAShardResyncsOnlyItsOwnRows(t *testing.T) {
	t.Parallel()
	for _, vouched := range []bool{false, true} {
		s := newSharded(t, nil, "a", "b")
		resyncing(s.Stream)
		if vouched {
			s.vouch()
		}
		s.exec("a", "INSERT INTO t VALUES (1, 0), (2, 0), (3, 0)")
		s.exec("b", "INSERT INTO t VALUES (4, 0)")
		s.CatchUp()
		s.exec("b", "INSERT INTO t VALUES (2, 1)") // under unique_keys, the row has moved
		s.CatchUp()
		s.exec("a", "TRUNCATE t")
		s.CatchUp()
		got := mirrorOf(t, harness.SharedKafka(t).ReadTopic(t, s.Name), true)
		if len(got.rows["at"]) > 0 || !slices.Equal(got.rows["bt"], selectRows(s.connections["b"], "t", "TRUE")) {
			t.Errorf("with unique_keys %v, the topic has %q", vouched, got.rows)
		}
		if status := s.Run("snapshot", "status").Stdout; strings.Contains(status, "failed") {
			t.Errorf("with unique_keys %v:\n%s", vouched, status)
		}

		s.Config["verify"] = harness.Keys{"every": "24h"}
		process := s.Start()
		harness.Eventually(t, "both shards to verify themselves", func() bool { return strings.Count(process.Log(), "verification has finished") == 2 })
		if strings.Count(process.Log(), "equal=1 ") != 2 {
			t.Errorf("with unique_keys %v:\n%s", vouched, process.Log())
		}
		process.Stop()
	}
}

func TestAShardReportsAMovedKeyThatItCannotDelete(t *testing.T) {
	t.Parallel()
	s := newSharded(t, nil, "a", "b")
	resyncing(s.Stream)
	s.vouch()
	s.Source["filters"] = []harness.Keys{{"tables": []string{"*.t"}, "where": "v < 9"}}
	for _, step := range [][2]string{
		{"a", "INSERT INTO t VALUES (1, 0)"}, {"b", "INSERT INTO t VALUES (1, 1), (2, 1), (3, 9)"}, {"a", "TRUNCATE t"}, {"b", "TRUNCATE t"},
	} {
		s.exec(step[0], step[1])
		s.CatchUp()
	}
	if status := s.Run("snapshot", "status").Stdout; strings.Count(status, "insert it and delete it again") != 1 {
		t.Errorf("the status is:\n%s", status)
	}
	s.Start()
	s.expect(map[string]string{"a": "equal", "b": `different extra:{"id":1}`}, "--repair")
	s.exec("b", "INSERT INTO t VALUES (1, 1); DELETE FROM t")
	s.expect(map[string]string{"a": "equal", "b": "equal"})
}

func TestResyncSparesTheRowsOfAnotherStream(t *testing.T) {
	t.Parallel()
	server, kafka := harness.SharedMySQL(t, harness.Versions()[0]), harness.SharedKafka(t)
	topic := harness.Name("shared")
	sink := harness.Keys{"topic": topic, "format": "debezium-json", "debezium": harness.Keys{"truncates": true}, "routes": harness.Keys{"tables": "*.t", "unique_keys": true}}
	ours, theirs := newVerified(t, server, sink), newVerified(t, server, sink)
	resyncing(ours.Stream)
	theirs.sql.Exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (2), (3)")
	ours.sql.Exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
	theirs.CatchUp()
	ours.CatchUp()
	ours.sql.Exec("DROP TABLE t")
	ours.CatchUp()
	var deleted []string
	for _, record := range kafka.ReadTopic(t, topic) {
		if record.Value == nil {
			deleted = append(deleted, string(record.Key))
		}
	}
	if !slices.Equal(deleted, []string{`{"id":1}`}) {
		t.Errorf("the keys %q are deleted", deleted)
	}
	if status := ours.Run("snapshot", "status").Stdout; !strings.Contains(status, "not known to be this stream's") {
		t.Errorf("snapshot status does not report the key that is left:\n%s", status)
	}
	if report := theirs.Run("check").Stdout; !strings.Contains(report, "resync_after_ddl: true") {
		t.Errorf("check does not warn of debezium.truncates on three partitions:\n%s", report)
	}
}

// The limit keeps most deletions waiting while their rows come back.
func TestResyncSparesRowsThatComeBackDuringIt(t *testing.T) {
	t.Parallel()
	server, kafka := harness.SharedMySQL(t, harness.Versions()[0]), harness.SharedKafka(t)
	database := server.NewDatabase(t)
	sql, stream := server.Connect(t, database), resyncing(harness.NewStream(t, server, database+".t"))
	stream.ToKafka(kafka)
	fillNumbers(sql)
	sql.Exec("CREATE TABLE t (n INT PRIMARY KEY); INSERT INTO t SELECT n FROM numbers WHERE n < 60")
	stream.CatchUp()
	stream.Config["snapshot"].(harness.Keys)["max_rows_per_second"] = 16
	sql.Exec("TRUNCATE t")
	process := stream.Start("--until", "caught-up")
	harness.Eventually(t, "the first deletions", func() bool { return countContaining(stream.Produced(kafka), `"op":"d"`) > 0 })
	sql.Exec("INSERT INTO t SELECT n FROM numbers WHERE n < 50")
	process.Wait()
	stream.CatchUp()
	if got, want := mirrorOf(t, kafka.ReadTopic(t, stream.Name), true).rows["t"], selectRows(sql, "t", "TRUE"); !slices.Equal(got, want) {
		t.Errorf("the topic has %q, and the table %q", got, want)
	}
}
