//go:build peers

package peers_test

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/integration/peers"
)

// snapshotDifferences are those that docs/debezium.md lists for snapshots and masks.
var snapshotDifferences = []knownDifference{
	{"rows are marked as those of a first snapshot", "", `.*\.source\.snapshot`, `"(true|first|last)\w*"`, `"incremental"`},
	{"the time is when the table was read", "", `.*\.source\.ts_[mun]s`, "", ""},
	{"BIGINT UNSIGNED wraps", "int_unsigned_limits", "record", `"r" \{"id":-\d+\}`, none},
	{"BIGINT UNSIGNED is exact", "int_unsigned_limits", "record", none, `"r" \{"id":(18446744073709551615|9223372036854775808)\}`},
	{"FLOAT is rounded to six digits", "float_double_edges", "ROW.(f|p24)", `1234570\.0|1\.67772E7`, `1234567\.0|1\.6777216E7`},
	{"labels lose what the server's utf8mb3 lacks", "enum_odd_labels", "COLUMN.m.parameters.allowed", `"\?,\?,\?"`, ""},
	{"a masked column's schema says so", "masked", "COLUMN.(pin|n).parameters.masked", `"true"`, none},
	{"NULL is masked", "masked", "ROW.pin", `"\*\*\*"`, "null"},
	{"only text is masked", "masked", "ROW.n|COLUMN.n.type", `5|"int32"`, `"\*\*\*"|"string"`},
}

// spelledOtherwise reports a document or a TIMESTAMP that is equal but for spaces or trailing
// zeros. Debezium's snapshot spells them differently from its stream.
func spelledOtherwise(d difference) bool {
	var theirs, ours string
	if json.Unmarshal([]byte(d.theirs), &theirs) != nil || json.Unmarshal([]byte(d.ours), &ours) != nil {
		return false
	}
	if at, err := time.Parse(time.RFC3339, ours); err == nil {
		return at.Format(time.RFC3339Nano) == theirs
	}
	var compact bytes.Buffer
	return json.Compact(&compact, []byte(theirs)) == nil && compact.String() == ours
}

// TestDebeziumSnapshot has Debezium copy the tables that the SQL cases leave, and
// then Millrace, under the configuration that import makes of Debezium's.
func TestDebeziumSnapshot(t *testing.T) {
	server, kafka := harness.StartMySQL(t, harness.MySQL84, harness.MySQLOptions{}), harness.SharedKafka(t)
	run, dir, client := harness.Name("snapshot"), t.TempDir(), kafka.Client(t)
	t.Cleanup(func() {
		_, err := kadm.NewClient(client).DeleteTopics(context.Background(), topicsOf(t, client, run)...)
		noError(t, err)
	})
	runCase(t, server.MySQL, filepath.Join(debeziumRecording, "modes.sql"))
	cases, err := filepath.Glob("../testdata/cases/*.sql")
	noError(t, err)
	for _, path := range cases {
		runCase(t, server.MySQL, path)
	}
	conn := server.Connect(t, "")
	conn.Exec("CREATE DATABASE masked")
	conn.Exec("CREATE TABLE masked.t (id INT PRIMARY KEY, pin VARCHAR(9), n INT)")
	conn.Exec("INSERT INTO masked.t VALUES (1, 'secret', 5), (2, NULL, NULL)")

	connect := peers.StartConnect(t, kafka, peers.ConnectOptions{})
	properties := debeziumMode{allCases: true, theirs: peers.Properties{
		"snapshot.mode": "initial", "include.schema.changes": "false", "column.mask.with.3.chars": `masked\.t\.(pin|n)`,
		"table.exclude.list":           `zero_and_invalid_dates\.parish`, // Debezium's snapshot fails on 2021-02-31.
		"errors.max.retries":           "0",
		"key.converter.schemas.enable": "true", "value.converter.schemas.enable": "true",
	}}.connector(run + "_theirs.")
	connect.StartDebezium(run, server.MySQL, properties)
	harness.Eventually(t, "Debezium to send its last row", func() bool {
		connect.Check(run)
		offsets := string(connect.Offsets(run))
		return strings.Contains(offsets, `"file"`) && (!strings.Contains(offsets, `"snapshot"`) || strings.Contains(offsets, `"snapshot_completed":true`))
	})
	config := strings.ReplaceAll(string(httpGet(t, connect.URL+"/connectors/"+run)), run+"_theirs.", run+"_ours.")
	connect.Stop()

	noError(t, os.WriteFile(filepath.Join(dir, "connector.json"), []byte(config), 0o600))
	worker := filepath.Join(filepath.Dir(connect.OffsetsFile), "worker.properties")
	imported := harness.Run(t, dir, "import", "debezium", "connector.json", "--worker", worker, "--force")
	if imported.Code != 0 || strings.Count(imported.Stderr, "not carried over") != 1 { // the mask
		t.Fatalf("import: exit code %d\n%s", imported.Code, imported.Stderr)
	}
	noError(t, os.WriteFile(filepath.Join(dir, "millrace.yaml"), []byte(imported.Stdout), 0o600))
	if result := harness.Run(t, dir, "run", "-c", "millrace.yaml", "--until", "caught-up"); result.Code != 0 {
		t.Fatalf("exit code %d\n%s", result.Code, result.Stderr)
	}

	// Rows with no key have neither a partition nor an order to be matched by.
	keyed := func(prefix string) []captured {
		return slices.DeleteFunc(captureTopics(t, kafka, prefix), func(r captured) bool { return r.Key == nil })
	}
	theirs, ours := keyed(run+"_theirs."), keyed(run+"_ours.")
	t.Logf("Debezium sent %d rows with a key, and Millrace %d", len(theirs), len(ours))
	for _, d := range differences(t, theirs, ours) {
		if explain(snapshotDifferences, d) == nil && explain(knownDifferences, d) == nil && !spelledOtherwise(d) {
			t.Errorf("%.300s", d)
		}
	}
}
