package monitoring_test

import (
	"net/http"
	"regexp"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

func TestAWaitForTheRegistryShows(t *testing.T) {
	t.Parallel()
	server, registry := harness.SharedMySQL(t, harness.Versions()[0]), harness.StartRegistry(t)
	database := server.NewDatabase(t)
	sql := server.Connect(t, database)
	sql.Exec("CREATE TABLE t (id INT PRIMARY KEY)")
	stream := harness.NewStream(t, server, database+".*")
	sink := stream.ToKafka(harness.SharedKafka(t))
	sink["format"], sink["avro"] = "avro", harness.Keys{"registry_url": registry.URL}
	w := watch(t, stream)
	registry.SetDown(true)
	sql.Exec("INSERT INTO t VALUES (1)")
	w.await("millrace_encoder_wait_seconds", above(0), `sink="kafka"`, `service="the schema registry"`)
	w.awaitCode("/readyz", http.StatusServiceUnavailable)
	w.await("millrace_sink_ready", is(0))
	result := harness.Run(t, stream.Dir, "status", w.url)
	mustContain(t, result.Stdout, "sink-away", "waiting for the schema registry", "HTTP 503")
	if code := w.Stop(); code != 0 || result.Code != 1 {
		t.Errorf("the stream exits with %d, and status with %d", code, result.Code)
	}

	w = &watched{Process: stream.Start(), t: t}
	w.AwaitLog(t, "msg=streaming")
	w.url = regexp.MustCompile(`url=(http://\S+)`).FindStringSubmatch(w.Log())[1]
	w.await("millrace_encoder_wait_seconds", above(0))
	registry.SetDown(false)
	w.await("millrace_rows_total", is(1))
	w.await("millrace_encoder_wait_seconds", is(0))
	w.awaitCode("/readyz", http.StatusOK)
}
