//go:build peers

package peers_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/integration/peers"
)

var recordDebezium = flag.Bool("record-debezium", false, "replace the recordings in testdata")

// casesBeyondDebezium are left out, for these reasons.
var casesBeyondDebezium = map[string]string{
	"ddl-ansi-quotes":     "Debezium does not parse its DDL",
	"event-over-16-mib":   "too large to keep as a recording",
	"json-partial-update": "Debezium asks for binlog_row_value_options to be off",
	"row-image-minimal":   "Debezium asks for whole row images",
	"tagged-gtid":         "its tag would enter the GTID set of every later case",
}

// TestDebezium has the real Debezium follow a server while the SQL cases run, and then compares
// Millrace with its records.
func TestDebezium(t *testing.T) {
	server, kafka := harness.StartMySQL(t, harness.MySQL84, harness.MySQLOptions{}), harness.SharedKafka(t)
	run := harness.Name("debezium") + "."
	client := kafka.Client(t)
	admin := kadm.NewClient(client)
	t.Cleanup(func() {
		_, err := admin.DeleteTopics(context.Background(), topicsOf(t, client, run)...)
		noError(t, err)
	})
	conn := server.Connect(t, "")
	conn.Exec("RESET BINARY LOGS AND GTIDS")

	connect := peers.StartConnect(t, kafka, peers.ConnectOptions{})
	for _, mode := range debeziumModes {
		connect.StartDebezium(mode.name, server.MySQL, mode.connector(run))
	}
	runCase(t, server.MySQL, filepath.Join(debeziumRecording, "modes.sql"))
	cases, err := filepath.Glob("../testdata/cases/*.sql")
	noError(t, err)
	for _, path := range cases {
		runCase(t, server.MySQL, path)
	}
	conn.Exec("CREATE DATABASE done")
	conn.Exec("CREATE TABLE done.done (id INT PRIMARY KEY)")
	conn.Exec("INSERT INTO done.done VALUES (1)")
	for _, mode := range debeziumModes {
		harness.Eventually(t, mode.name+" to reach the last row", func() bool {
			connect.Check(mode.name)
			topics, err := admin.ListTopics(t.Context())
			return err == nil && topics.Has(run+mode.name+".done")
		})
		connect.StopDebezium(mode.name)
	}
	if file, _ := conn.BinlogEnd(); !bytes.Contains(connect.Offsets("plain"), []byte(file)) {
		t.Errorf("the offsets are not in %s: %s", file, connect.Offsets("plain"))
	}
	connect.Stop()

	recording := t.TempDir()
	if *recordDebezium {
		recording = debeziumRecording
	}
	conn.Exec("FLUSH BINARY LOGS")
	copyBinlog(t, server.DataDir, filepath.Join(recording, "binlog"))
	byMode := map[string][]captured{}
	for _, record := range captureTopics(t, kafka, run) {
		mode, _, _ := strings.Cut(record.Topic, ".")
		byMode[mode] = append(byMode[mode], record)
	}
	for mode, records := range byMode {
		saveCaptured(t, recording, mode, records)
	}
	compareWithDebezium(t, recording)
}

// connector returns the mode's properties. Its topics are RUN.MODE.DATABASE,
// because the topics of some odd tables would collide.
func (m debeziumMode) connector(run string) peers.Properties {
	properties := peers.Properties{
		"key.converter": jsonConverter, "key.converter.schemas.enable": "false",
		"value.converter": jsonConverter, "value.converter.schemas.enable": "false",
		"topic.creation.default.partitions": fmt.Sprint(debeziumPartitions), "topic.creation.default.replication.factor": "1",
		"transforms": "run", "transforms.run.type": "org.apache.kafka.connect.transforms.RegexRouter",
		"transforms.run.regex": `([^.]*(\.[^.]*)?).*`, "transforms.run.replacement": run + "$1",
		"schema.history.internal.skip.unparseable.ddl": "true",
		"inconsistent.schema.handling.mode":            "warn",
		"event.processing.failure.handling.mode":       "warn",
	}
	if !m.allCases {
		properties["database.include.list"] = "modes,done"
		properties["schema.history.internal.store.only.captured.databases.ddl"] = "true"
	}
	if m.theirs["transforms.flat.type"] != "" {
		properties["transforms"] = "flat,run"
	}
	maps.Copy(properties, m.theirs)
	return properties
}

var forMySQL84 = regexp.MustCompile(`(?m)^-- servers:.* 8\.4`)

// runCase runs a file of SQL in a database named after it.
func runCase(t *testing.T, server *harness.MySQL, path string) {
	t.Helper()
	text, err := os.ReadFile(path)
	noError(t, err)
	name := strings.TrimSuffix(filepath.Base(path), ".sql")
	if !forMySQL84.Match(text) || casesBeyondDebezium[name] != "" {
		return
	}
	database := strings.ReplaceAll(name, "-", "_")
	host, port, _ := strings.Cut(server.Addr, ":")
	client := exec.CommandContext(t.Context(), server.Version.Program(t, "mysql"),
		"--no-defaults", "--comments", "--binary-mode", "--default-character-set=utf8mb4", "-uroot", "-h"+host, "-P"+port)
	client.Stdin = strings.NewReader(fmt.Sprintf("CREATE DATABASE %[1]s CHARSET utf8mb4;\nUSE %[1]s;\n%s",
		database, strings.ReplaceAll(string(text), "aux_", database+"_")))
	if output, err := client.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", name, err, output)
	}
}

// copyBinlog leaves out the last file, which is open.
func copyBinlog(t *testing.T, from, to string) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(from, "binlog.0*"))
	noError(t, err)
	noError(t, os.RemoveAll(to))
	noError(t, os.Mkdir(to, 0o700))
	for _, path := range paths[:len(paths)-1] {
		data, err := os.ReadFile(path)
		noError(t, err)
		noError(t, os.WriteFile(filepath.Join(to, filepath.Base(path)), data, 0o600))
	}
}

func saveCaptured(t *testing.T, recording, mode string, records []captured) {
	t.Helper()
	file, err := os.Create(filepath.Join(recording, mode+".jsonl.gz"))
	noError(t, err)
	compressed, err := gzip.NewWriterLevel(file, gzip.BestCompression)
	noError(t, err)
	encoder := json.NewEncoder(compressed)
	for _, record := range records {
		noError(t, encoder.Encode(record))
	}
	noError(t, compressed.Close())
	noError(t, file.Close())
}
