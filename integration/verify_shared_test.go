package integration_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// tombstoned returns the keys that a topic has tombstones for, in order of their text.
func tombstoned(t *testing.T, topic string) string {
	t.Helper()
	var keys []string
	for _, record := range harness.SharedKafka(t).ReadTopic(t, topic) {
		if record.Value == nil {
			keys = append(keys, string(record.Key))
		}
	}
	slices.Sort(keys)
	return strings.Join(keys, " ")
}

// sharing returns the keys of a sink that sends the rows of all its tables to topic, under bare keys.
func sharing(topic string) harness.Keys {
	return harness.Keys{"tombstones": true, "routes": []harness.Keys{{"tables": []string{"*.*"}, "topic": topic, "unique_keys": true}}}
}

// Two streams stand for shards with one table name: what the second has sent, the first one's table lacks.
func TestRepairSparesAnotherStreamOfTheSameTable(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		topic := harness.Name("shared")
		ours := newVerified(t, server, sharing(topic))
		theirs := harness.NewStream(t, server, ours.database+".*")
		theirs.AddSink(maps.Clone(ours.sink))
		theirs.Source["start"] = "snapshot"
		ours.sql.Exec("CREATE TABLE t (id INT PRIMARY KEY, v INT); CREATE TABLE keyless (v INT)")

		// Key 1 is theirs, 2 ours and then theirs, 3 theirs and then ours, 4 ours, and both keep 5.
		ours.sql.Exec("INSERT INTO t VALUES (2, 0), (5, 0); INSERT INTO keyless VALUES (0)")
		ours.CatchUp()
		ours.unlogged("INSERT INTO t VALUES (1, 1), (3, 1); UPDATE t SET v = 1")
		theirs.CatchUp()
		ours.sql.Exec("UPDATE t SET v = 2 WHERE id = 3; INSERT INTO t VALUES (4, 2)")
		ours.CatchUp()
		ours.unlogged("DELETE FROM t WHERE id < 5; UPDATE t SET v = 0")
		ours.Start()

		found := ours.verify(1, "--repair")
		ours.expect(found, map[string]string{
			"t":       `different stale:{"id":5} extra:{"id":3} extra:{"id":4} unowned:{"id":1} unowned:{"id":2}`,
			"keyless": "skipped",
		})
		for _, note := range []string{"--sole-writer", "not deleted: 1", "overwrites that message", "other writers: 1"} {
			ours.expectNote(found["t"], note)
		}
		ours.expect(ours.verify(1), map[string]string{"t": `different extra:{"id":3} unowned:{"id":1} unowned:{"id":2}`})
		if got := tombstoned(t, topic); got != `{"id":4}` {
			t.Errorf("deleted %s, want only the key that no other stream wrote", got)
		}
	})
}

// The other stream's messages name another table, and share the topic of only one of two sinks.
func TestRepairSparesAnotherTableAtEverySink(t *testing.T) {
	server, topic := harness.SharedMySQL(t, harness.Versions()[0]), harness.Name("shared")
	ours, theirs := newVerified(t, server, sharing(topic)), newVerified(t, server, sharing(topic))
	ours.sink["name"] = "shared"
	ours.AddSink(harness.Keys{"type": "kafka", "name": "private", "brokers": harness.SharedKafka(t).Addrs, "ddl": "none"})
	for _, v := range []*verified{ours, theirs} {
		v.sql.Exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
		v.CatchUp()
	}
	theirs.sql.Exec("DELETE FROM t WHERE id = 2")
	theirs.CatchUp()
	ours.unlogged("DELETE FROM t")
	ours.Start()

	for _, sink := range []string{"private", "shared"} {
		ours.expectNote(ours.verify(1, "--repair", "--sink", sink)["t"], "not deleted: 1")
		ours.expect(ours.verify(1, "--sink", sink), map[string]string{"t": `different extra:{"id":1}`})
	}
	if got := tombstoned(t, topic); got != `{"id":2} {"id":2}` {
		t.Errorf("deleted %s, want each stream's deletion of the key that neither has", got)
	}
}

func TestRepairDeletesNothingIfASinkCannotBeSearched(t *testing.T) {
	v := newVerified(t, harness.SharedMySQL(t, harness.Versions()[0]), harness.Keys{"name": "first", "tombstones": true})
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	second := v.AddSink(harness.Keys{"type": "kafka", "name": "second", "brokers": cluster.ListenAddrs(), "ddl": "none"})
	v.sql.Exec("CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 0), (2, 0)")
	v.CatchUp()
	v.unlogged("DELETE FROM t WHERE id = 2; UPDATE t SET v = 1")
	v.Start().AwaitLog(t, "streaming")

	// Only verify reads the changed configuration.
	unreachable := harness.StartProxy(t, cluster.ListenAddrs()[0])
	unreachable.Refuse(true)
	second["brokers"], second["send_timeout"] = []string{unreachable.Addr}, "1s"
	v.expectNote(v.verify(1, "--repair", "--sink", "first")["t"], "sink second could not be searched")
	v.expect(v.verify(1, "--repair", "--sink", "first", "--sole-writer"), map[string]string{"t": `different extra:{"id":2}`})
	v.verify(0, "--sink", "first")
}

// A stream with new state, here under a new name, cannot prove that earlier messages are its own.
func TestSoleWriterRepairsWhatTheStreamCannotProve(t *testing.T) {
	harness.EachMySQL(t, func(t *testing.T, server *harness.MySQL) {
		earlier := newVerified(t, server, harness.Keys{"tombstones": true})
		earlier.sql.Exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
		earlier.CatchUp()
		topic := fmt.Sprintf("%s.%s.t", earlier.Name, earlier.database)

		v := *earlier
		v.Stream = harness.NewStream(t, server, v.database+".*")
		sink := v.AddSink(maps.Clone(earlier.sink))
		sink["topic"] = earlier.Name + ".{database}.{table}"
		v.CatchUp()
		v.Start()
		v.verify(0) // rows that agree need no proof

		v.unlogged("DELETE FROM t WHERE id = 2")
		found := v.verify(1, "--repair")
		v.expect(found, map[string]string{"t": `unproven unowned:{"id":2}`})
		v.expectNote(found["t"], "--sole-writer")
		if found["t"].Repairs > 0 {
			t.Errorf("%d keys were repaired without proof", found["t"].Repairs)
		}

		v.expect(v.verify(1, "--repair", "--sole-writer"), map[string]string{"t": `different extra:{"id":2}`})
		v.verify(0)
		if got := tombstoned(t, topic); got != `{"id":2}` {
			t.Errorf("deleted %s", got)
		}
	})
}
