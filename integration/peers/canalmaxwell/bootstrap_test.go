//go:build peers

package canalmaxwell_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/integration/peers"
)

var bootstrapClock = regexp.MustCompile(`("bootstrap-\w+","ts":)\d{10}`)

// TestMaxwellQueryAndBootstrap compares partitions, keys and values byte for byte.
func TestMaxwellQueryAndBootstrap(t *testing.T) {
	const partitions, changes = 5, 5
	server, kafka := harness.StartMySQL(t, harness.MySQL57, harness.MySQLOptions{NoGTIDs: true}), harness.SharedKafka(t)
	sql := server.Connect(t, "")
	sql.Exec("CREATE DATABASE shop; USE shop; CREATE TABLE orders (id INT PRIMARY KEY, note VARCHAR(9)) CHARSET utf8mb4; " +
		"CREATE TABLE plain (n INT); CREATE TABLE unused (id INT PRIMARY KEY)")
	file, offset := sql.BinlogEnd()
	stream := harness.NewStream(t, server.MySQL, "shop.*")
	stream.AddSink(harness.Keys{
		"type": "kafka", "brokers": kafka.Addrs, "topic": stream.Name, "partitions": partitions, "partitioner": "maxwell", "partition_by": "table",
		"ddl": "none", "format": "maxwell", "include_query": true, "maxwell": harness.Keys{"bootstrap_markers": true},
	})
	stream.CatchUp()

	sql.Exec("SET NAMES utf8mb4; SET binlog_rows_query_log_events = ON")
	sql.Exec("INSERT /* \"é\"\n */ INTO orders VALUES (1, 'a'), (2, 'b')")
	sql.Exec("BEGIN; UPDATE orders SET note = 'c' WHERE id = 1; INSERT INTO plain VALUES (1); COMMIT")
	sql.Exec("SET binlog_rows_query_log_events = OFF; DELETE FROM orders WHERE id = 2")

	topic := harness.Name("peer")
	_, err := kadm.NewClient(kafka.Client(t)).CreateTopic(t.Context(), partitions, 1, nil, topic)
	must(t, err)
	peers.StartMaxwell(t, peers.Feed{
		Server: server.MySQL, Database: "shop", File: file, Offset: offset, Kafka: kafka, Topic: topic,
		Properties: map[string]string{"output_row_query": "true", "producer_partition_by": "table", "schema_database": "maxwell", "bootstrapper": "sync"},
	})
	await := func(count int) {
		harness.Eventually(t, "Maxwell's messages", func() bool { return len(kafka.ReadTopic(t, topic)) >= count })
	}
	await(changes)
	stream.CatchUp()
	sql.Exec("INSERT INTO maxwell.bootstrap (database_name, table_name) VALUES ('shop', 'orders'), ('shop', 'plain'), ('shop', 'unused')")
	const requests, markers, rows = 3, 6, 2
	await(changes + requests + markers + rows)
	if result := stream.Run("snapshot", "shop.*"); result.Code != 0 {
		t.Fatalf("snapshot: exit code %d\n%s", result.Code, result.Stderr)
	}
	stream.CatchUp()

	read := func(topic string) (lines []string) {
		for _, record := range kafka.ReadTopic(t, topic) {
			if strings.HasPrefix(string(record.Key), `{"database":"maxwell"`) { // it sends the requests too, whatever its filter
				continue
			}
			line := string('0'+record.Partition) + " " + string(record.Key) + " " + string(record.Value)
			lines = append(lines, bootstrapClock.ReplaceAllString(randomUUID.ReplaceAllString(line, "UUID"), "${1}0"))
		}
		return lines
	}
	if theirs, ours := read(topic), read(stream.Name); !slices.Equal(theirs, ours) {
		t.Errorf("Maxwell:\n%s\nMillrace:\n%s", strings.Join(theirs, "\n"), strings.Join(ours, "\n"))
	}
}
