//go:build peers

package peers_test

import (
	"encoding/json"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/integration/peers"
)

// TestRollbackToDebezium follows docs/migrate-debezium.md in both directions while writes continue.
// A column moves in between, so the schema history that Debezium had kept would misread rows.
func TestRollbackToDebezium(t *testing.T) {
	t.Run("GTIDs", func(t *testing.T) { rollBackToDebezium(t, harness.MySQLOptions{}) })
	t.Run("no GTIDs", func(t *testing.T) { rollBackToDebezium(t, harness.MySQLOptions{NoGTIDs: true}) })
}

func rollBackToDebezium(t *testing.T, options harness.MySQLOptions) {
	server, name := harness.StartMySQL(t, harness.MySQL84, options), harness.Name("rollback")
	c := newCutover(t, server.MySQL, name+".shop.items", func(value []byte) []countedRow {
		var message struct{ After countedRow }
		noError(t, json.Unmarshal(value, &message))
		return []countedRow{message.After}
	})
	connect := peers.StartConnect(t, c.kafka, peers.ConnectOptions{})
	connect.StartDebezium(name, server.MySQL, peers.Properties{"table.include.list": "shop.items", "include.schema.changes": "false"})
	stopWrites := c.write()
	c.awaitRows(5 * cutoverRows)
	connect.StopDebezium(name)

	connector := c.save("connector.json", string(httpGet(t, connect.URL+"/connectors/"+name)))
	worker := filepath.Join(filepath.Dir(connect.OffsetsFile), "worker.properties")
	offsets := c.save("offsets.json", string(connect.Offsets(name)))
	config := c.save("millrace.yaml", c.imported("debezium", connector, "--worker", worker, "--position", offsets))
	process := harness.Start(t, c.dir, "run", "-c", config)
	c.awaitRows(c.sent() + 5*cutoverRows)
	c.conn.Exec("ALTER TABLE shop.items ADD moved INT NOT NULL DEFAULT -1 AFTER id")
	c.awaitRows(c.sent() + 5*cutoverRows)
	process.Stop()

	millrace := func(args ...string) string {
		result := harness.Run(t, c.dir, append(args, "-c", config)...)
		if result.Code != 0 {
			t.Fatalf("millrace %s: exit code %d\n%s", strings.Join(args, " "), result.Code, result.Stderr)
		}
		return result.Stdout
	}
	millrace("run", "--until", "caught-up")
	exported := millrace("position", "export", "debezium", "--topic-prefix", name)
	t.Log(exported)
	path := "/connectors/" + name
	connect.Call(http.MethodPatch, path+"/offsets", json.RawMessage(exported))
	connect.Call(http.MethodPatch, path+"/config", peers.Properties{
		"snapshot.mode": "recovery", "schema.history.internal.file.filename": filepath.Join(c.dir, "history-2"),
	})
	awaitDebezium := func() {
		want := c.sent() + 5*cutoverRows
		harness.Eventually(t, "Debezium to send rows", func() bool {
			connect.Check(name)
			return c.sent() >= want
		})
	}
	connect.ResumeDebezium(name)
	awaitDebezium()
	connect.StopDebezium(name)
	connect.Call(http.MethodPatch, path+"/config", peers.Properties{"snapshot.mode": "no_data"})
	connect.ResumeDebezium(name)
	awaitDebezium()

	stopWrites()
	c.settle()
	c.checkVersions()
}
