//go:build peers

package peers_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/integration/peers"
)

// A handover is a message after which Millrace takes over from Debezium, among these:
//
//	BEGIN a END   BEGIN b c END   BEGIN a END
type handover struct {
	name string
	// sent counts Debezium's messages.
	sent int
	// trap makes Debezium fail at the next message, as a stop request cannot be aimed at one.
	// Without a trap, Debezium is stopped before the second transaction.
	trap peers.Properties
}

// failAt returns a transform that fails at the first message of a topic in which field is not null.
func failAt(topic, field string) peers.Properties {
	return peers.Properties{
		"transforms": "trap", "transforms.trap.type": "org.apache.kafka.connect.transforms.Cast$Value",
		"transforms.trap.spec": field + ":int32", "transforms.trap.predicate": "topic",
		"predicates": "topic", "predicates.topic.type": "org.apache.kafka.connect.transforms.predicates.TopicNameMatches",
		"predicates.topic.pattern": `.*\.` + topic,
	}
}

// TestCutoverKeepsTransactionPairs ends Debezium after each kind of message of a
// transaction. Millrace must send exactly the messages that are left.
func TestCutoverKeepsTransactionPairs(t *testing.T) {
	server := harness.StartMySQL(t, harness.MySQL84, harness.MySQLOptions{})
	connect := peers.StartConnect(t, harness.SharedKafka(t), peers.ConnectOptions{})
	for _, h := range []handover{
		{"after the last row", 2, failAt("transaction", "data_collections")},
		{"after END", 3, nil},
		{"after BEGIN", 4, failAt("b", "after")},
		{"between rows", 5, failAt("c", "after")},
	} {
		t.Run(h.name, func(t *testing.T) { h.run(t, server.MySQL, connect) })
	}
}

func (h handover) run(t *testing.T, server *harness.MySQL, connect *peers.Connect) {
	kafka, name, dir := harness.SharedKafka(t), server.NewDatabase(t), t.TempDir()
	client := kafka.Client(t)
	t.Cleanup(func() {
		_, err := kadm.NewClient(client).DeleteTopics(context.Background(), topicsOf(t, client, name)...)
		noError(t, err)
	})
	sql := server.Connect(t, name)
	sql.Exec("CREATE TABLE a (id INT PRIMARY KEY); CREATE TABLE b LIKE a; CREATE TABLE c LIKE a")
	properties := peers.Properties{
		"database.include.list": name, "include.schema.changes": "false", "provide.transaction.metadata": "true",
		"topic.creation.default.partitions": "1", "topic.creation.default.replication.factor": "1", "max.batch.size": "1",
	}
	maps.Copy(properties, h.trap)
	connect.StartDebezium(name, server, properties)

	var gtids []string
	commit := func(statements string) {
		before := sql.Value("SELECT @@gtid_executed")
		sql.Exec("BEGIN; " + statements + "; COMMIT")
		gtids = append(gtids, sql.Value("SELECT GTID_SUBTRACT(@@gtid_executed, ?)", before))
	}
	commit("INSERT INTO a VALUES (1)")
	if h.trap == nil {
		harness.Eventually(t, "the first transaction", func() bool { return len(numberedMessages(t, kafka, name)) == h.sent })
		connect.StopDebezium(name)
	}
	commit("INSERT INTO b VALUES (1); INSERT INTO c VALUES (1)")
	commit("INSERT INTO a VALUES (2)")
	if h.trap != nil {
		harness.Eventually(t, "Debezium to fail", func() bool { return connect.Failure(name) != "" })
		connect.StopDebezium(name)
	}
	if got := numberedMessages(t, kafka, name); len(got) != h.sent {
		t.Fatalf("Debezium sent %q, want %d messages", got, h.sent)
	}

	var connector struct {
		Name   string           `json:"name"`
		Config peers.Properties `json:"config"`
	}
	noError(t, json.Unmarshal(httpGet(t, connect.URL+"/connectors/"+name), &connector))
	for key := range h.trap {
		delete(connector.Config, key)
	}
	config, err := json.Marshal(connector)
	noError(t, err)
	save := func(file string, text []byte) string {
		noError(t, os.WriteFile(filepath.Join(dir, file), text, 0o600))
		return file
	}
	millrace := func(args ...string) string {
		result := harness.Run(t, dir, args...)
		if result.Code != 0 {
			t.Fatalf("millrace %s: exit code %d\n%s", args[0], result.Code, result.Stderr)
		}
		return result.Stdout
	}
	imported := millrace("import", "debezium", save("connector.json", config), "--position", save("offsets.json", connect.Offsets(name)),
		"--worker", filepath.Join(filepath.Dir(connect.OffsetsFile), "worker.properties"))
	t.Logf("%s\n%s", connect.Offsets(name), startLine.FindString(imported))
	millrace("run", "-c", save("millrace.yaml", []byte(imported)), "--until", "caught-up")

	want := []string{
		"BEGIN 0 of " + gtids[0], "END 1 of " + gtids[0], "BEGIN 0 of " + gtids[1], "END 2 of " + gtids[1],
		"BEGIN 0 of " + gtids[2], "END 1 of " + gtids[2],
		"a 1 of " + gtids[0], "a 1 of " + gtids[2], "b 1 of " + gtids[1], "c 2 of " + gtids[1],
	}
	if got := numberedMessages(t, kafka, name); !slices.Equal(got, want) {
		t.Errorf("the topics have\n%q\nwant\n%q", got, want)
	}
}

// numberedMessages describes the transaction topic, with each event_count, and then the tables' topics, with each total_order.
func numberedMessages(t *testing.T, kafka *harness.Kafka, name string) (messages []string) {
	t.Helper()
	for _, record := range kafka.ReadTopic(t, name+".transaction") {
		var boundary struct {
			Status, ID string
			Count      int `json:"event_count"`
		}
		noError(t, json.Unmarshal(record.Value, &boundary))
		messages = append(messages, fmt.Sprintf("%s %d of %s", boundary.Status, boundary.Count, boundary.ID))
	}
	for _, table := range []string{"a", "b", "c"} {
		for _, record := range kafka.ReadTopic(t, name+"."+name+"."+table) {
			var row struct {
				Transaction struct {
					ID    string
					Order int `json:"total_order"`
				}
			}
			noError(t, json.Unmarshal(record.Value, &row))
			messages = append(messages, fmt.Sprintf("%s %d of %s", table, row.Transaction.Order, row.Transaction.ID))
		}
	}
	return messages
}
