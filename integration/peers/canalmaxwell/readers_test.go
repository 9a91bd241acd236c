//go:build peers

package canalmaxwell_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"maps"
	"os/exec"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/integration/peers"
)

// TestReaders hands Millrace's messages to the classes that consumers use.
func TestReaders(t *testing.T) {
	server, kafka := harness.SharedMySQL(t, harness.MySQL84), harness.SharedKafka(t)
	database := server.NewDatabase(t)
	stream := harness.NewStream(t, server, database+".*")
	for format, keys := range map[string]harness.Keys{
		"canal-json": {"ddl": "none"}, "maxwell": {"ddl": "none"}, "canal-protobuf": {"canal": harness.Keys{"transaction_entries": true}},
	} {
		sink := stream.ToKafka(kafka)
		sink["name"], sink["format"], sink["topic"] = format, format, stream.Name+format
		maps.Copy(sink, keys)
	}
	stream.CatchUp()
	server.Connect(t, database).Exec(`
		CREATE TABLE t (id BIGINT PRIMARY KEY, note VARCHAR(9), price DECIMAL(6,2), ratio DOUBLE, day DATE, at DATETIME(3)) CHARSET utf8mb4;
		INSERT INTO t VALUES (1, NULL, 12, 1e7, '1970-01-03', '2024-03-09 08:05:00.25');
		UPDATE t SET note = 'é😀', day = NULL;
		UPDATE t SET id = 2;
		DELETE FROM t`)
	stream.CatchUp()

	t.Run("flink", func(t *testing.T) {
		var input bytes.Buffer
		for _, format := range []string{"canal-json", "maxwell"} {
			for _, record := range kafka.ReadTopic(t, stream.Name+format) {
				fmt.Fprintf(&input, "%s\t%s\n", format, record.Value)
			}
		}
		const first, later = "null,12.00,1.0E7,2,2024-03-09T08:05:00.250)\n", "é😀,12.00,1.0E7,null,2024-03-09T08:05:00.250)\n"
		changes := func(oldKey, newKey string) string {
			return "+I(1," + first + "-U(1," + first + "+U(1," + later + oldKey + "(1," + later + newKey + "(2," + later + "-D(2," + later
		}
		flink := peers.ClassPath(t, "org.apache.flink:flink-json:2.1.0", "org.apache.flink:flink-table-runtime:2.1.0",
			"org.apache.flink:flink-table-common:2.1.0", "org.apache.flink:flink-core:2.1.0")
		expectOutput(t, &input, changes("-D", "+I")+changes("-U", "+U"), peers.Java(t, flink, "testdata/FlinkReader.java",
			"ROW<id BIGINT, note STRING, price DECIMAL(6,2), ratio DOUBLE, `day` DATE, `at` TIMESTAMP(3)>"))
	})

	t.Run("canal", func(t *testing.T) {
		var input bytes.Buffer
		for _, record := range kafka.ReadTopic(t, stream.Name+"canal-protobuf") {
			fmt.Fprintln(&input, base64.StdEncoding.EncodeToString(record.Value))
		}
		want := "CREATE t\n" // # marks the key and * what is updated
		for _, rows := range []string{
			"INSERT t [] [#*1, *null, *12.00, *1.0E7, *1970-01-03, *AT]",
			"UPDATE t [#1, null, 12.00, 1.0E7, 1970-01-03, AT] [#1, *é😀, 12.00, 1.0E7, *null, AT]",
			"DELETE t [#1, é😀, 12.00, 1.0E7, null, AT] []\nINSERT t [] [#*2, *é😀, *12.00, *1.0E7, *null, *AT]",
			"DELETE t [#2, é😀, 12.00, 1.0E7, null, AT] []",
		} {
			want += "TRANSACTIONBEGIN\n" + strings.ReplaceAll(rows, "AT]", "2024-03-09 08:05:00.250]") + "\nTRANSACTIONEND\n"
		}
		expectOutput(t, &input, want, peers.Java(t, peers.CanalClassPath(t), "testdata/CanalReader.java"))
	})
}

func expectOutput(t *testing.T, input *bytes.Buffer, want string, java *exec.Cmd) {
	t.Helper()
	var log bytes.Buffer
	java.Stdin, java.Stderr = input, &log
	if got, err := java.Output(); err != nil || string(got) != want {
		t.Errorf("got\n%s\nwant\n%s\nerror %v\n%s", got, want, err, &log)
	}
}
