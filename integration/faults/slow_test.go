package faults_test

import (
	"encoding/base64"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// insertNoise commits so many transactions of 100 KB that do not compress.
func (r *rig) insertNoise(transactions int) {
	r.t.Helper()
	random, noise := rand.NewChaCha8([32]byte{}), make([]byte, 75_000)
	first, _ := strconv.Atoi(r.sql.Value("SELECT COUNT(*) FROM orders"))
	for id := first; id < first+transactions; id++ {
		_, _ = random.Read(noise)
		r.sql.Exec("INSERT INTO orders VALUES (?, 0, ?)", id, base64.StdEncoding.EncodeToString(noise))
	}
}

// catchesUpDirectly expects a run that mistakes nothing for an outage, and returns its log.
func (r *rig) catchesUpDirectly() string {
	r.t.Helper()
	process := r.Start("--until", "caught-up")
	for deadline := time.Now().Add(10 * time.Minute); process.Running() && time.Now().Before(deadline); {
		time.Sleep(100 * time.Millisecond)
	}
	if code := process.Wait(); code != 0 || strings.Contains(process.Log(), "fallback") {
		r.t.Fatalf("exit code %d:\n%s", code, process.Log())
	}
	return process.Log()
}

// withDefaultPatience gives the sink the send_timeout and the tries of a real one.
func (r *rig) withDefaultPatience() *rig {
	delete(r.sink, "send_timeout")
	delete(r.sink, "max_try_times")
	return r
}

func TestQuotasOnlySlowTheStreamDown(t *testing.T) {
	t.Parallel()
	kafka := harness.StartKafka(t, harness.KafkaOptions{})
	kafka.SetQuota(t, harness.ProduceQuota, 150_000)
	kafka.SetQuota(t, harness.FetchQuota, 250_000)
	for _, version := range harness.Versions() {
		t.Run(string(version), func(t *testing.T) { // in turn, because they share the quotas
			r := newRig(t, harness.SharedMySQL(t, version)).toKafka(kafka.Kafka)
			r.CatchUp()
			r.withDefaultPatience().insertNoise(35)
			mentions(t, r.catchesUpDirectly(), "Kafka is throttling this client")
			r.audit()
			process := r.run()
			if r.verify() > 0 {
				t.Error("verify finds differences")
			}
			stops(t, process)
		})
	}
}

func TestThinLinkOnlySlowsTheStreamDown(t *testing.T) {
	t.Parallel()
	kafka := harness.StartKafka(t, harness.KafkaOptions{Proxied: true})
	r := newRig(t, anyShared(t)).toKafka(kafka.Kafka)
	r.CatchUp()
	r.withDefaultPatience().insertNoise(50)
	kafka.Brokers[0].Proxy.Limit(256_000)
	r.catchesUpDirectly()
	kafka.Brokers[0].Proxy.Limit(0)
	r.audit()
}

func TestCommitOutlastsTheTransactionTimeout(t *testing.T) {
	slow(t, "waits for a Kafka transaction to time out")
	t.Parallel()
	kafka := harness.StartKafka(t, harness.KafkaOptions{Proxied: true})
	r := newRig(t, anyShared(t)).toKafka(kafka.Kafka)
	r.CatchUp()
	r.sql.Exec("BEGIN")
	r.withDefaultPatience().insertNoise(50)
	r.sql.Exec("COMMIT")
	kafka.Brokers[0].Proxy.Limit(60_000)
	mentions(t, r.catchesUpDirectly(), "send failed")
	kafka.Brokers[0].Proxy.Limit(0)
	r.audit()
}
