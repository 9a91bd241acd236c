package monitor

import (
	"slices"
	"strconv"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

func row(op change.Op, table string) change.Record {
	return change.Record{Op: op, Table: change.TableName{Database: "db", Name: table}, Key: []byte("k"), Value: []byte("value")}
}

func TestTallyCountsOnlyRows(t *testing.T) {
	tombstone := row(change.Delete, "a")
	tombstone.Value = nil
	var rows tally
	rows.add([]change.Record{
		{Op: change.Begin}, row(change.DDL, "c"), row(change.Insert, "a"), row(change.Update, "b"),
		row(change.Delete, "a"), tombstone, row(change.Read, "b"), row(change.Insert, "\xff"), {Op: change.Commit},
	})
	want := []TableStatus{
		{Table: "(other)", Inserts: 1, Bytes: 6},
		{Database: "db", Table: "a", Inserts: 1, Deletes: 1, Bytes: 13},
		{Database: "db", Table: "b", Updates: 1, Copied: 1, Bytes: 12},
	}
	if got := rows.status(); !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

// batchOf has runs of rows, which go round the tables.
func batchOf(rows, run, tables int) *change.Batch {
	batch := &change.Batch{Checkpoint: &change.Checkpoint{}}
	for i := range rows / run {
		batch.Records = append(batch.Records, slices.Repeat([]change.Record{row(change.Insert, "table"+strconv.Itoa(i%tables))}, run)...)
	}
	return batch
}

func TestManyTablesAreBoundedAndAllocateNothing(t *testing.T) {
	stream, batch := newStream(configOf("s", &fakeSender{})), batchOf(1000, 1, 1000)
	send := func() {
		stream.Sinks[0].Sending(batch)
		stream.Sinks[0].Sent(batch)
	}
	send()
	if tables := stream.status(false).Sinks[0].Tables; len(tables) != maxTables+1 || tables[0].Inserts != 1000-maxTables {
		t.Errorf("%d tables, the first being %+v", len(tables), tables[0])
	}
	if allocations := testing.AllocsPerRun(10, send); allocations != 0 {
		t.Errorf("%v allocations for a batch", allocations)
	}
}

func BenchmarkCounting(b *testing.B) {
	const rows = 4000
	for _, run := range []int{1, 100} {
		b.Run("run="+strconv.Itoa(run), func(b *testing.B) {
			sink, batch := newStream(configOf("s", &fakeSender{})).Sinks[0], batchOf(rows, run, 20)
			for b.Loop() {
				sink.Sending(batch)
				sink.Sent(batch)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*rows), "ns/row")
		})
	}
}
