//go:build peers

// Package recipes_test runs the code blocks of docs/recipe-*.md, and the Python of docs/cuts.md.
// Only addresses and the name "shop" are replaced.
package recipes_test

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
	"github.com/millrace-cdc/millrace/integration/peers"
)

func TestClickHouse(t *testing.T) {
	r := startRecipe(t, "recipe-clickhouse.md")
	config := r.save("kafka.xml", r.page.take("ClickHouse"))
	// chDB 26.11 cannot create a Kafka table: it answers "Shutdown was called".
	clickhouse := startShell(t, peers.Python(t, "chdb-core==26.1.0", "testdata/clickhouse.py", t.TempDir(), config))
	clickhouse.run(r.page.take("ClickHouse"))

	r.runWorkload(consumer{
		query:     clickhouse.query,
		inMySQL:   func(string) string { return "SELECT * FROM orders" },
		addColumn: clickhouse.run,
	})
}

func TestFlink(t *testing.T) {
	r := startRecipe(t, "recipe-flink.md")
	classPath := peers.ClassPath(t,
		"org.apache.flink:flink-clients:2.1.0", "org.apache.flink:flink-table-api-java-bridge:2.1.0",
		"org.apache.flink:flink-table-planner-loader:2.1.0", "org.apache.flink:flink-table-runtime:2.1.0",
		"org.apache.flink:flink-json:2.1.0", "org.apache.flink:flink-connector-base:2.1.0",
		"org.apache.flink:flink-connector-kafka:5.0.0-2.1")
	flink := startShell(t, peers.Java(t, classPath, "-Xmx1g", "testdata/FlinkShell.java"))
	flink.run(r.page.take("Flink"))

	r.runWorkload(consumer{query: flink.query, addColumn: flink.run})
}

func TestPostgreSQL(t *testing.T) {
	postgres := peers.StartPostgreSQL(t)
	r := startRecipe(t, "recipe-postgresql.md", "postgres:5432", postgres.Addr)
	connect := peers.StartConnect(t, r.kafka, peers.ConnectOptions{Plugin: "io.debezium:debezium-connector-jdbc:3.2.0.Final"})
	connect.Call(http.MethodPut, "/connectors/"+r.name+"/config", json.RawMessage(r.page.take("Kafka Connect")))
	harness.Eventually(t, "the sink to create the table", func() bool {
		connect.Check(r.name)
		return postgres.Query("SELECT to_regclass('orders') AS found") == "found\norders\n"
	})

	r.runWorkload(consumer{query: func(statement string) string {
		connect.Check(r.name)
		return postgres.Query(statement)
	}})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
