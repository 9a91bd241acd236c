//go:build peers

package peers_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/integration/peers"
)

var metadataScript = []string{
	"SET NAMES utf8mb4; SET binlog_rows_query_log_events = ON",
	"INSERT /* \"é😀\"\n */ INTO a VALUES (1, 'x'), (2, 'y')",
	"BEGIN; INSERT INTO b VALUES (1); UPDATE a SET note = 'z'; INSERT INTO hidden VALUES (1); INSERT INTO b VALUES (2); COMMIT",
	"BEGIN; UPDATE a SET id = 3 WHERE id = 1; DELETE FROM b WHERE id = 1; COMMIT",
	"INSERT INTO hidden VALUES (2)",
	"ALTER TABLE b ADD n INT",
	"SET binlog_rows_query_log_events = OFF",
	"INSERT INTO b VALUES (99, 1)",
}

// TestDebeziumMetadata compares transaction messages, blocks, statements and heartbeats,
// under the configuration that import makes of Debezium's.
func TestDebeziumMetadata(t *testing.T) {
	kafka := harness.SharedKafka(t)
	connect := peers.StartConnect(t, kafka, peers.ConnectOptions{})
	withSchemas := peers.Properties{"key.converter.schemas.enable": "true", "value.converter.schemas.enable": "true"}
	flattened := peers.Properties{
		"transforms.flat.type": flattener, "transforms.flat.delete.tombstone.handling.mode": "rewrite",
		"transforms.flat.add.fields": "transaction.id,transaction.total_order,transaction.data_collection_order,source.query",
	}
	t.Run("with GTIDs and schemas", func(t *testing.T) { compareMetadata(t, connect, harness.MySQLOptions{}, withSchemas) })
	t.Run("flattened with no GTIDs", func(t *testing.T) { compareMetadata(t, connect, harness.MySQLOptions{NoGTIDs: true}, flattened) })
}

func compareMetadata(t *testing.T, connect *peers.Connect, options harness.MySQLOptions, extra peers.Properties) {
	server, kafka := harness.StartMySQL(t, harness.MySQL84, options), harness.SharedKafka(t)
	run, dir, client := harness.Name("metadata"), t.TempDir(), kafka.Client(t)
	t.Cleanup(func() {
		_, err := kadm.NewClient(client).DeleteTopics(context.Background(), topicsOf(t, client, run)...)
		noError(t, err)
	})
	sql := server.Connect(t, "")
	sql.Exec("CREATE DATABASE m; USE m; CREATE TABLE a (id INT PRIMARY KEY, note TEXT); CREATE TABLE b (id INT PRIMARY KEY); CREATE TABLE hidden (id INT)")
	properties := debeziumMode{allCases: true, theirs: extra}.connector(run + "_theirs.")
	for key, value := range map[string]string{
		"provide.transaction.metadata": "true", "include.query": "true", "heartbeat.interval.ms": "100",
		"table.include.list": `m\.[ab]`, "include.schema.changes": "false", "topic.creation.default.partitions": "1",
	} {
		properties[key] = value
	}
	connect.StartDebezium(run, server.MySQL, properties)

	config := strings.ReplaceAll(string(httpGet(t, connect.URL+"/connectors/"+run)), run+"_theirs.", run+"_ours.")
	noError(t, os.WriteFile(filepath.Join(dir, "connector.json"), []byte(config), 0o600))
	imported := harness.Run(t, dir, "import", "debezium", "connector.json", "--worker", filepath.Join(filepath.Dir(connect.OffsetsFile), "worker.properties"))
	if imported.Code != 0 {
		t.Fatalf("import: exit code %d\n%s", imported.Code, imported.Stderr)
	}
	noError(t, os.WriteFile(filepath.Join(dir, "millrace.yaml"), []byte(imported.Stdout), 0o600))
	process := harness.Start(t, dir, "run", "-c", "millrace.yaml")
	process.AwaitLog(t, "streaming")

	for _, statements := range metadataScript {
		sql.Exec(statements)
	}
	const pairs = 4 // with a captured row
	heartbeats := "__debezium-heartbeat." + run
	var rows, boundaries, beats [2][]captured
	for i, side := range []string{run + "_theirs.", run + "_ours."} {
		harness.Eventually(t, side+" to end the last transaction", func() bool {
			connect.Check(run)
			return len(kafka.ReadTopic(t, side+run+".transaction")) >= 2*(pairs+1-i) && len(kafka.ReadTopic(t, side+heartbeats)) > 0
		})
	}
	connect.StopDebezium(run)
	process.Stop()
	for i, side := range []string{run + "_theirs.", run + "_ours."} {
		for _, r := range captureTopics(t, kafka, side) {
			switch r.Topic {
			case run + ".transaction":
				boundaries[i] = append(boundaries[i], r)
			case heartbeats:
				beats[i] = []captured{r}
			default:
				rows[i] = append(rows[i], r)
			}
		}
	}

	// Debezium also has a pair for the transaction with no captured row.
	empty := slices.IndexFunc(boundaries[0], func(r captured) bool { return strings.Contains(*r.Value, `"event_count":0`) })
	if empty < 1 || len(rows[0]) < 10 {
		t.Fatalf("Debezium sent %d rows, and its empty transaction ends at message %d", len(rows[0]), empty)
	}
	boundaries[0] = slices.Delete(boundaries[0], empty-1, empty+1)
	for i := range boundaries {
		for _, r := range boundaries[i] {
			*r.Value = sortCollections(*r.Value)
		}
	}
	for _, d := range differences(t, slices.Concat(rows[0], boundaries[0], beats[0]), slices.Concat(rows[1], boundaries[1], beats[1])) {
		t.Errorf("%.300s", d)
	}
	// That comparison treats ts_ms as a wall-clock time. Debezium has the commit time only with GTIDs.
	if theirs, ours := timesOf(t, boundaries[0]), timesOf(t, boundaries[1]); !options.NoGTIDs && theirs != ours {
		t.Errorf("ts_ms: Debezium %s, Millrace %s", theirs, ours)
	}
}

var twoCollections = regexp.MustCompile(`(\{"data_collection":"m.b"[^}]*\}),(\{"data_collection":"m.a"[^}]*\})`)

// sortCollections undoes the order of a Java HashMap, and that of the first rows.
func sortCollections(value string) string { return twoCollections.ReplaceAllString(value, "$2,$1") }

func timesOf(t *testing.T, records []captured) (times string) {
	t.Helper()
	for _, r := range records {
		var value struct {
			Millis int64 `json:"ts_ms"`
		}
		noError(t, json.Unmarshal([]byte(withoutSchema(r.Value)), &value))
		times += fmt.Sprint(value.Millis, " ")
	}
	return times
}
