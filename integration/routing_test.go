package integration_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

func TestRoutesAndOutboxOnARealBroker(t *testing.T) {
	server, kafka := harness.SharedMySQL(t, harness.MySQL84), harness.SharedKafka(t)
	database := server.NewDatabase(t)
	sql := server.Connect(t, database)
	sql.Exec(`CREATE TABLE order_00 (id INT PRIMARY KEY, code CHAR(2) NOT NULL, customer INT); CREATE TABLE order_01 LIKE order_00;
		CREATE TABLE outbox (id CHAR(2) PRIMARY KEY, aggregatetype TEXT, aggregateid TEXT, payload JSON)`)
	stream := harness.NewStream(t, server, database+".*")
	sink := stream.ToKafka(kafka)
	sink["routes"] = []harness.Keys{
		{"tables": database + ".order_*", "topic": "{name}.orders", "key": "code", "partition_columns": "customer"},
	}
	sink["outbox"] = harness.Keys{"tables": database + ".outbox", "topic": "{name}.event.{route}"}
	stream.CatchUp()
	sql.Exec(`INSERT INTO order_00 VALUES (1, 'a', 7); INSERT INTO order_01 VALUES (1, 'b', 7); UPDATE order_00 SET customer = 8;
		BEGIN; INSERT INTO outbox VALUES ('e1', 'paid', 'a', '{"total": 12}'); DELETE FROM outbox; COMMIT`)
	stream.CatchUp()

	var got []string
	for _, record := range kafka.ReadTopic(t, stream.Name+".orders") {
		got = append(got, fmt.Sprintf("%c %s", record.Value[len(`{"op":"`)], record.Key))
	}
	for _, record := range kafka.ReadTopic(t, stream.Name+".event.paid") {
		got = append(got, fmt.Sprintf("%s %s %s", record.Key, record.Value, record.Headers))
	}
	want := []string{
		`c {"code":"a","customer":7}`, `c {"code":"b","customer":7}`, `d {"code":"a","customer":7}`, `c {"code":"a","customer":8}`,
		`a {"total": 12} [{id e1}]`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestSnapshotRequestsTravelThroughKafka(t *testing.T) {
	server, kafka := harness.SharedMySQL(t, harness.MySQL84), harness.SharedKafka(t)
	database := server.NewDatabase(t)
	server.Connect(t, database).Exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1)")
	stream := harness.NewStream(t, server, database+".*")
	stream.ToKafka(kafka)
	stream.CatchUp()
	requestElsewhere := func() {
		t.Helper()
		stream.Config["state_dir"] = t.TempDir()
		defer func() { stream.Config["state_dir"] = stream.StateDir }()
		if result := stream.Run("snapshot", database+".t"); result.Code != 0 {
			t.Fatalf("exit code %d: %s", result.Code, result.Stderr)
		}
	}

	requestElsewhere()
	running := stream.Start()
	harness.Eventually(t, "the copy asked of the stopped stream", func() bool { return len(stream.Produced(kafka)) == 1 })
	requestElsewhere()
	harness.Eventually(t, "the copy asked of the running stream", func() bool { return len(stream.Produced(kafka)) == 2 })
	if code := running.Stop(); code != 0 {
		t.Fatalf("exit code %d: %s", code, running.Log())
	}
	stream.CatchUp()
	if len(stream.Produced(kafka)) != 2 {
		t.Error("a request was taken twice")
	}
}
