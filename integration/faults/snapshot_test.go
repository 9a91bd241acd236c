package faults_test

import (
	"encoding/json"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

func TestSnapshotGoesThroughTheFallbackOnce(t *testing.T) {
	t.Parallel()
	const rows = 2000
	r := newRig(t, harness.SharedMySQL(t, harness.MySQL84))
	link := r.toKafkaByLink()
	r.sql.Exec(inserts("accounts", 0, rows))
	r.Source["start"], r.Config["snapshot"] = "snapshot", harness.Keys{"max_rows_per_second": 100}
	process := r.run()
	r.awaitInKafka(process, noteOf("accounts", 30))

	link.cut()
	r.awaitInDump(process, r.fallbackDir(), `"op":"r"`) // with an empty fallback, the next start would wait for Kafka
	process.Kill()
	r.Config["snapshot"] = harness.Keys{"max_rows_per_second": 2000}
	process = r.run()
	r.awaitInDump(process, r.fallbackDir(), noteOf("accounts", rows/2))
	link.mend()
	process.Kill()
	r.CatchUp()

	copies := map[int]int{}
	for _, value := range r.Produced(harness.SharedKafka(t)) {
		var m struct{ After struct{ ID int } }
		must(t, json.Unmarshal(value, &m))
		copies[m.After.ID]++
	}
	for id := range rows {
		if copies[id] != 1 {
			t.Fatalf("row %d came %d times", id, copies[id])
		}
	}
}
