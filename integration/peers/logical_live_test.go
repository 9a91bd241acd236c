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

// TestLogicalTableRouter has the real ByLogicalTableRouter route logical.sql, and then compares
// Millrace with its records.
func TestLogicalTableRouter(t *testing.T) {
	server, kafka := harness.StartMySQL(t, harness.MySQL84, harness.MySQLOptions{}), harness.SharedKafka(t)
	run, client := harness.Name("logical")+".", kafka.Client(t)
	t.Cleanup(func() {
		_, err := kadm.NewClient(client).DeleteTopics(context.Background(), topicsOf(t, client, run)...)
		noError(t, err)
	})
	conn := server.Connect(t, "")
	conn.Exec("RESET BINARY LOGS AND GTIDS")

	connect := peers.StartConnect(t, kafka, peers.ConnectOptions{})
	for mode := range logicalModes {
		properties := logicalProperties(mode)
		maps.Copy(properties, peers.Properties{
			"transforms": properties["transforms"] + ",run", "transforms.run.type": "org.apache.kafka.connect.transforms.RegexRouter",
			"transforms.run.regex": "(.+)", "transforms.run.replacement": run + mode + ".$1",
		})
		connect.StartDebezium(mode, server.MySQL, properties)
	}
	runCase(t, server.MySQL, filepath.Join(logicalRecording, "logical.sql"))
	for mode := range logicalModes {
		harness.Eventually(t, mode+" to send the last row", func() bool {
			connect.Check(mode)
			topics, err := kadm.NewClient(client).ListTopics(t.Context())
			names := topics.Names()
			i := slices.IndexFunc(names, func(name string) bool {
				return strings.HasPrefix(name, run+mode+".") && strings.Contains(name, ".done")
			})
			return err == nil && i >= 0 && len(kafka.ReadTopic(t, names[i])) > 0
		})
		connect.StopDebezium(mode)
	}
	connect.Stop()

	recording := t.TempDir()
	if *recordDebezium {
		recording = logicalRecording
	}
	conn.Exec("FLUSH BINARY LOGS")
	copyBinlog(t, server.DataDir, filepath.Join(recording, "binlog"))
	for mode := range logicalModes {
		saveCaptured(t, recording, mode, captureTopics(t, kafka, run+mode+"."))
	}
	compareWithLogicalTableRouter(t, recording)
}
