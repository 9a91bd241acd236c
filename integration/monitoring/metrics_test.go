package monitoring_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/millrace-cdc/millrace/integration/harness"
)

func TestRowsAndIdleLag(t *testing.T) {
	harness.EachPrivateMySQL(t, func(t *testing.T, server *harness.MySQL) {
		database := server.NewDatabase(t)
		db, stream := server.Connect(t, database), harness.NewStream(t, server, database+".*")
		db.Exec("CREATE TABLE t (id INT PRIMARY KEY, v TEXT)")
		db.Exec("XA START ?; INSERT INTO t VALUES (9, ''); XA END ?; XA PREPARE ?", database, database, database)
		stream.ToFile()
		w := watch(t, stream)
		db.Exec("XA COMMIT ?", database)
		db.Exec("INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c'); UPDATE t SET v = 'private' WHERE id < 3; DELETE FROM t WHERE id = 1")

		for op, rows := range map[string]float64{"insert": 3, "update": 2, "delete": 1} {
			w.await("millrace_rows_total", is(rows), `table="t"`, `database="`+database+`"`, `op="`+op+`"`)
		}
		w.await("millrace_unseen_xa_commits_total", above(0))
		w.await("millrace_stage_busy_seconds_total", above(0), `stage="decode"`)
		w.await("millrace_source_last_event_timestamp_seconds", above(float64(time.Now().Unix()+3)))
		w.await("millrace_lag_seconds", is(0))
		if _, status := w.get("/status.json"); strings.Contains(status, "private") || !strings.Contains(status, `"source":{"address":"`+server.Addr) {
			t.Errorf("status.json: %s", status)
		}
	})
}

func TestProducerInUse(t *testing.T) {
	server, kafka := harness.SharedMySQL(t, harness.MySQL84), harness.SharedKafka(t)
	for producer, want := range map[string]float64{"pipelined": 1, "standard": 0} {
		t.Run(producer, func(t *testing.T) {
			stream := harness.NewStream(t, server, server.NewDatabase(t)+".*")
			stream.ToKafka(kafka)["producer"] = producer
			watch(t, stream).await("millrace_sink_pipelined", is(want))
		})
	}
}

func TestSnapshotProgress(t *testing.T) {
	server := harness.SharedMySQL(t, harness.MySQL84)
	database := server.NewDatabase(t)
	db, stream := server.Connect(t, database), harness.NewStream(t, server, database+".*")
	db.Exec("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3)")
	stream.ToFile()
	stream.CatchUp()
	if result := stream.Run("snapshot", database+".t"); result.Code != 0 {
		t.Fatalf("snapshot: %+v", result)
	}
	db.Exec("LOCK TABLES t WRITE") // blocks the snapshot
	w := watch(t, stream)
	w.await("millrace_snapshot_running", is(1))
	w.await("millrace_snapshot_tables_left", is(1))
	mustContain(t, stream.Run("status", w.url).Stdout, database+".t: 0 of about")
	db.Exec("UNLOCK TABLES")
	w.await("millrace_rows_total", is(3), `op="snapshot"`)
	w.await("millrace_snapshot_running", is(0))
}

func TestOutagesOfBothEnds(t *testing.T) {
	const password = "s3cret-of-the-source"
	server := harness.StartMySQL(t, harness.MySQL84, harness.MySQLOptions{NoGTIDs: true, Flags: []string{"--binlog-expire-logs-seconds=7200"}})
	kafka, db := harness.StartKafka(t, harness.KafkaOptions{}), server.Connect(t, "")
	db.Exec("CREATE DATABASE shop; CREATE TABLE shop.t (id INT PRIMARY KEY); CREATE USER reader IDENTIFIED BY '" + password + "';" +
		"GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO reader")
	proxy, stream := harness.StartProxy(t, server.Addr), harness.NewStream(t, server.MySQL, "shop.*")
	stream.Source["url"] = "mysql://reader:" + password + "@" + proxy.Addr
	sink := stream.ToKafka(kafka.Kafka)
	sink["send_timeout"], sink["max_try_times"] = "2s", 0
	w := watch(t, stream)
	db.Exec("INSERT INTO shop.t VALUES (1)")
	w.await("millrace_rows_total", is(1))
	w.await("millrace_lag_seconds", is(0))
	harness.Eventually(t, "the topic's offset", func() bool {
		_, status := w.get("/status.json")
		records := kafka.ReadTopic(t, stream.Name)
		return len(records) == 1 && strings.Contains(status, fmt.Sprintf(`"offsets":{"0":%d}`, records[0].Offset+1))
	})

	kafka.Brokers[0].Pause()
	began := time.Now()
	db.Exec("INSERT INTO shop.t VALUES (2)")
	committed := time.Now()
	w.await("millrace_rows_total", is(2)) // in the fallback
	w.await("millrace_fallback_bytes", above(0))
	w.await("millrace_fallback_age_seconds", above(time.Since(began).Seconds()+2))
	// One slow answer from the source can skew the estimate of its clock.
	harness.Eventually(t, "the lag to be the time since the commit", func() bool {
		least := time.Since(committed).Seconds() - 0.1
		lag, _ := w.metric("millrace_lag_seconds")
		return least <= lag && lag <= time.Since(began).Seconds()+0.1
	})
	w.await("millrace_retries_total", above(0))
	w.await("millrace_binlog_headroom_seconds", is(7200)) // the fallback is safe from a purge
	w.awaitCode("/readyz", http.StatusServiceUnavailable)
	w.awaitCode("/healthz", http.StatusOK)
	file, offset := db.BinlogEnd()
	result := stream.Run("status", w.url)
	mustContain(t, result.Stdout, "sink-away", "bottleneck", fmt.Sprintf("up to %s:%d", file, offset), "last error")
	if result.Code != 1 {
		t.Errorf("status during an outage exits with %d", result.Code)
	}

	kafka.Brokers[0].Resume()
	w.await("millrace_lag_seconds", is(0))
	w.await("millrace_fallback_age_seconds", is(0))
	w.awaitCode("/readyz", http.StatusOK)

	proxy.Refuse(true)
	proxy.Cut()
	w.awaitCode("/readyz", http.StatusServiceUnavailable)
	w.awaitCode("/healthz", http.StatusOK)
	w.await("millrace_lag_seconds", above(2))
	w.await("millrace_binlog_headroom_seconds", func(left float64) bool { return left < 7198 })
	for _, path := range []string{"/status.json", "/metrics", "/readyz"} {
		if _, body := w.get(path); strings.Contains(body, password) {
			t.Errorf("%s shows the password", path)
		}
	}
	proxy.Refuse(false)
	w.await("millrace_lag_seconds", is(0))
	w.await("millrace_source_outages_total", is(1))
	if result := stream.Run("status", w.url, "--json"); result.Code != 0 || !strings.Contains(result.Stdout, `"state":"streaming"`) {
		t.Errorf("status: %+v", result)
	}
	if code := w.Stop(); code != 0 {
		t.Errorf("exit code %d", code)
	}
	mustContain(t, stream.Run("status", w.url).Stderr, "is Millrace running")
}

// TestRetention simulates RDS with a procedure and a table of the same names.
func TestRetention(t *testing.T) {
	server := harness.StartMySQL(t, harness.MySQL84, harness.MySQLOptions{})
	db, stream := server.Connect(t, ""), harness.NewStream(t, server.MySQL)
	stream.ToFile()
	for _, step := range []struct{ sql, want string }{
		{"SET GLOBAL binlog_expire_logs_seconds = 0", `"never_expires":true`},
		{"SET GLOBAL binlog_expire_logs_seconds = 600", `"retention_seconds":600,`},
		{"SET GLOBAL binlog_expire_logs_auto_purge = OFF", `"never_expires":true`},
		{"CREATE PROCEDURE mysql.rds_show_configuration() SELECT 'binlog retention hours' AS name, '24' AS value, '' AS description", `"retention_seconds":86400,`},
		{"CREATE TABLE mysql.rds_configuration SELECT 'binlog retention hours' AS name, NULL AS value", `"retention_seconds":0,`},
	} {
		db.Exec("SET sql_log_bin = 0; " + step.sql)
		w, status := watch(t, stream), ""
		harness.Eventually(t, "the binlog's end", func() bool {
			_, status = w.get("/status.json")
			return strings.Contains(status[:strings.Index(status, `"stages"`)], `"position"`)
		})
		mustContain(t, status, step.want)
		w.Stop()
	}
}
