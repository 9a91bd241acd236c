package monitoring_test

import (
	"os"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

func TestAScheduledVerificationIsExportedAndOutlastsItsMachine(t *testing.T) {
	t.Parallel()
	const finished = "millrace_verify_last_finished_timestamp_seconds"
	server, kafka := harness.SharedMySQL(t, harness.Versions()[0]), harness.SharedKafka(t)
	database := server.NewDatabase(t)
	sql, stream := server.Connect(t, database), harness.NewStream(t, server, database+".*")
	stream.ToKafka(kafka)
	stream.Source["start"] = "snapshot"
	sql.Exec(`CREATE TABLE t (id INT PRIMARY KEY, v INT); CREATE TABLE u LIKE t; CREATE TABLE other LIKE t;
		INSERT INTO t VALUES (1, 0), (2, 0), (3, 0); INSERT INTO u VALUES (7, 0)`)
	stream.CatchUp()
	sql.Exec("SET sql_log_bin = 0; DELETE FROM t WHERE id < 3; UPDATE t SET v = 1; INSERT INTO other VALUES (9, 0)")

	stream.Config["verify"] = harness.Keys{"every": "24h", "tables": []string{"*.t", "*.u"}, "repair": true}
	w := watch(t, stream)
	w.await(finished, above(0))
	first, _ := w.metric(finished)
	w.await("millrace_rows_total", is(2), `op="delete"`)
	w.Kill()

	must(t, os.RemoveAll(stream.StateDir))
	w = watch(t, stream)
	w.await(finished, is(first))
	w.await("millrace_verify_tables", is(1), `verdict="equal"`)
	w.await("millrace_verify_tables", is(1), `verdict="different"`)
	w.await("millrace_verify_keys", is(2), `kind="extra"`)
	w.await("millrace_verify_keys", is(1), `kind="stale"`)
	w.await("millrace_verify_repairs", is(3))
	mustContain(t, harness.Run(t, t.TempDir(), "status", w.url).Stdout, "1 equal, 1 different", database+".t")
	w.Stop()
	if strings.Contains(w.Log(), "msg=reading") {
		t.Errorf("the stream has verified again before it was due:\n%s", w.Log())
	}

	stream.Config["verify"].(harness.Keys)["every"] = "1s"
	watch(t, stream).await("millrace_verify_tables", is(2), `verdict="equal"`)
}
