package faults_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

type boundary struct {
	Status, ID      string
	EventCount      int `json:"event_count"`
	DataCollections []struct {
		DataCollection string `json:"data_collection"`
		EventCount     int    `json:"event_count"`
	} `json:"data_collections"`
}

type numberedRow struct {
	Before, After *row
	Source        struct {
		DB, Table, Query string
		Seq              uint64
	}
	Transaction struct {
		ID      string
		Total   int `json:"total_order"`
		InTable int `json:"data_collection_order"`
	}
}

func readAs[T any](r *rig, topic string) (messages []T) {
	r.t.Helper()
	for _, record := range r.kafka.ReadTopic(r.t, topic) {
		var message T
		must(r.t, json.Unmarshal(record.Value, &message))
		messages = append(messages, message)
	}
	return messages
}

// auditTransactions counts the rows in Kafka again, and returns them in commit order.
func (r *rig) auditTransactions() []numberedRow {
	r.t.Helper()
	rows, boundaries := readAs[numberedRow](r, r.Name), readAs[boundary](r, r.Name+".transaction")
	slices.SortFunc(rows, func(a, b numberedRow) int { return int(a.Source.Seq) - int(b.Source.Seq) })
	rest, seen := rows, map[string]bool{}
	for pair := range slices.Chunk(boundaries, 2) {
		begin, end := pair[0], pair[len(pair)-1]
		if begin.Status != "BEGIN" || end.Status != "END" || begin.ID != end.ID || seen[end.ID] || end.EventCount > len(rest) {
			r.t.Fatalf("%+v and %+v are no new pair for %d rows", begin, end, len(rest))
		}
		seen[end.ID] = true
		counted, stated := map[string]int{}, map[string]int{}
		for i, row := range rest[:end.EventCount] {
			table := row.Source.DB + "." + row.Source.Table
			counted[table]++
			if block := row.Transaction; block.ID != end.ID || block.Total != i+1 || block.InTable != counted[table] {
				r.t.Fatalf("message %d of %s, and %d of %s, has %+v", i+1, end.ID, counted[table], table, block)
			}
		}
		for _, collection := range end.DataCollections {
			stated[collection.DataCollection] = collection.EventCount
		}
		if !maps.Equal(counted, stated) {
			r.t.Fatalf("END has %v, and the topic %v", stated, counted)
		}
		rest = rest[end.EventCount:]
	}
	if len(rest) > 0 {
		r.t.Fatalf("%d rows have no END", len(rest))
	}
	return rows
}

func TestMetadataThroughKillsInsideATransactionAndTheFallback(t *testing.T) {
	each(t, allFlavours(), func(t *testing.T, f flavour) {
		server := harness.SharedMySQL(t, f.version)
		if !f.gtids {
			server = f.start(t).MySQL
		}
		r, kafka := newSplittingRig(t, server)
		const kept = 60
		maps.Copy(r.sink, harness.Keys{
			"transaction_metadata": true, "include_query": true, "max_query_length": kept, "heartbeat": harness.Keys{"every": "300ms"},
		})
		r.toFile().CatchUp()
		if f.version != harness.MariaDB {
			r.sql.Exec("SET binlog_rows_query_log_events = ON")
		}
		const moveKeys = "UPDATE orders SET id = id + 5000, version = 1 WHERE id < 300"
		r.sql.Exec(strings.Replace(largeTransaction(), "COMMIT", moveKeys+"; COMMIT", 1))
		r.killAt(kafka, noteOf("accounts", 300))
		r.wipeState()
		r.Pipeline["buffer"] = "384KiB" // batches now end elsewhere
		r.killAt(kafka, noteOf("orders", 700))

		delete(r.sink, "fallback")
		kafka.cutAt(noteOf("orders", 1200))
		process := r.run()
		r.awaitInDump(process, r.fallbackDir(), r.mark())
		whileRunning(t, process, "a heartbeat in the fallback", func() bool { return segmentWith(r.fallbackDir(), `"op":"h"`) != "" })
		process.Kill()
		kafka.mend()
		r.finish()

		for _, m := range r.auditTransactions() {
			want := moveKeys
			if m.After != nil && m.After.Version == 0 {
				first := min(m.After.ID, m.After.ID/250*250)
				want = inserts(m.Source.Table, first, first+1)
			}
			if m.Source.Query != want[:kept] {
				t.Fatalf("row %v has the statement %q", m.After, m.Source.Query)
			}
		}
		var beats []int64
		for _, beat := range readAs[map[string]int64](r, r.Name+".heartbeat") {
			beats = append(beats, beat["ts_ms"])
		}
		if len(beats) == 0 || !slices.IsSorted(beats) || len(slices.Compact(slices.Clone(beats))) != len(beats) {
			t.Errorf("heartbeats: %v", beats)
		}
	})
}

func TestBootstrapMarkersThroughAKillAndTheFallback(t *testing.T) {
	t.Parallel()
	r := newRig(t, anyShared(t))
	r.sql.Exec(inserts("accounts", 0, 1500) + "; CREATE TABLE plain (n INT); INSERT INTO plain VALUES (1)")
	kafka := r.toKafkaByLink()
	r.withSmallBatches()
	maps.Copy(r.sink, harness.Keys{"format": "maxwell", "partitions": 1, "maxwell": harness.Keys{"bootstrap_markers": true}})
	r.Source["start"] = "snapshot"

	r.withoutFallback()
	kafka.cutAt(noteOf("accounts", 700))
	process := r.Start()
	kafka.awaitCut(process)
	process.Kill()
	kafka.mend()

	delete(r.sink, "fallback")
	kafka.cutAt(noteOf("accounts", 1200))
	process = r.Start()
	r.awaitInDump(process, r.fallbackDir(), `"plain","type":"bootstrap-complete"`)
	process.Kill()
	kafka.mend()
	r.CatchUp()
	process = r.Start()
	r.command("verify", r.database+".accounts", "--timeout", "2m")
	process.Stop()

	var got []string
	count := 0
	for _, m := range readAs[struct{ Table, Type string }](r, r.Name) {
		if m.Type == "bootstrap-insert" {
			count++
			continue
		}
		got, count = append(got, fmt.Sprint(count, " ", m.Table, " ", strings.TrimPrefix(m.Type, "bootstrap-"))), 0
	}
	want := []string{"0 accounts start", "1500 accounts complete", "0 orders start", "0 orders complete", "0 plain start", "1 plain complete"}
	if !slices.Equal(got, want) || count > 0 {
		t.Errorf("the markers, each after so many rows: %q, and then %d rows", got, count)
	}
}
