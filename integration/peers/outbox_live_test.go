//go:build peers

package peers_test

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/integration/peers"
)

// TestEventRouter has the real EventRouter route outbox.sql, and then compares Millrace with its records.
func TestEventRouter(t *testing.T) {
	server, kafka := harness.StartMySQL(t, harness.MySQL84, harness.MySQLOptions{}), harness.SharedKafka(t)
	run, client := harness.Name("outbox")+".", kafka.Client(t)
	admin := kadm.NewClient(client)
	t.Cleanup(func() {
		_, err := admin.DeleteTopics(context.Background(), topicsOf(t, client, run)...)
		noError(t, err)
	})
	conn := server.Connect(t, "")
	conn.Exec("RESET BINARY LOGS AND GTIDS")

	connect := peers.StartConnect(t, kafka, peers.ConnectOptions{})
	for _, mode := range outboxModes {
		properties := mode.properties()
		maps.Copy(properties, peers.Properties{
			"transforms": "outbox,run", "transforms.run.type": "org.apache.kafka.connect.transforms.RegexRouter",
			"transforms.run.regex": "(.+)", "transforms.run.replacement": run + mode.name + ".$1",
			"topic.creation.default.retention.ms": "-1", // Some events are dated long ago.
		})
		connect.StartDebezium(mode.name, server.MySQL, properties)
	}
	runCase(t, server.MySQL, filepath.Join(outboxRecording, "outbox.sql"))
	for _, mode := range outboxModes {
		harness.Eventually(t, mode.name+" to send the last event of each table", func() bool {
			connect.Check(mode.name)
			topics, err := admin.ListTopics(t.Context())
			names := topics.Names()
			i := slices.IndexFunc(names, func(name string) bool {
				return strings.HasPrefix(name, run+mode.name+".") && strings.Contains(name, ".done")
			})
			return err == nil && i >= 0 && len(kafka.ReadTopic(t, names[i])) > strings.Count(mode.tables, "|")
		})
		connect.StopDebezium(mode.name)
	}
	connect.Stop()

	recording := t.TempDir()
	if *recordDebezium {
		recording = outboxRecording
	}
	conn.Exec("FLUSH BINARY LOGS")
	copyBinlog(t, server.DataDir, filepath.Join(recording, "binlog"))
	for _, mode := range outboxModes {
		saveCaptured(t, recording, mode.name, captureTopics(t, kafka, run+mode.name+"."))
	}
	compareWithEventRouter(t, recording)
}
