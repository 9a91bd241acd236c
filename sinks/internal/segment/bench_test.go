package segment

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

var benchValue = []byte(`{"op":"c","before":null,"after":{"id":48213,"k":50123,"c":"` + strings.Repeat("68487932199-", 10) +
	`","pad":"` + strings.Repeat("22195207048-", 5) + `"},"source":{"db":"shop","table":"orders","server_id":1,` +
	`"file":"binlog.000003","pos":912,"gtid":"` + uuid + `:42","seq":48213,"ts_ms":1709634030123}}`)

// benchBatch has transactions of four rows in two databases.
func benchBatch(rows int) *change.Batch {
	b := batchOf(rows)
	for n := range rows / 4 {
		tx := batchOf(n+1, "shop", "blog", "shop", "shop").Records
		for i := range tx {
			tx[i].Value, tx[i].Route = benchValue, change.Route{Topic: "millrace.shop.orders", Hash: uint32(n)}
		}
		b.Records = append(append(b.Records, tx...), change.Record{Op: change.Commit, Tx: tx[0].Tx})
	}
	return b
}

const benchRows = 10000

// operations each handle benchRows rows a call.
func operations(t testing.TB, d disk) map[string]func() {
	batch, dir := benchBatch(benchRows), t.TempDir()
	must(t, newLog(t, d, dir, 1<<30).Append("", batch))
	l := newLog(t, d, t.TempDir(), 32<<20)
	q := newQueue(t, d, t.TempDir(), 1<<30)
	must(t, q.Append(nil, batch))
	return map[string]func(){
		"Append": func() { must(t, errors.Join(l.Append("", batch), l.Shrink(64<<20))) },
		"Read":   func() { must(t, Read(t.Context(), dir, Filter{}, func(*change.Record) error { return nil })) },
		"Next": func() {
			q.drainer.batch.Checkpoint, q.drainer.cursor.path = nil, "" // read it again
			_, err := q.Next(1)
			must(t, err)
		},
	}
}

func TestNoAllocationPerRecord(t *testing.T) {
	for name, operation := range operations(t, &hookedDisk{}) {
		if n := testing.AllocsPerRun(2, operation); n > benchRows/10 {
			t.Errorf("%s allocates %.0f times for %d rows", name, n, benchRows)
		}
	}
}

func BenchmarkRows(b *testing.B) {
	for name, operation := range operations(b, osDisk{}) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			b.SetBytes(int64(benchRows * len(benchValue)))
			for b.Loop() {
				operation()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*benchRows), "ns/row")
		})
	}
}

func BenchmarkCommitAmongChannels(b *testing.B) {
	for _, channels := range []int{1, 2000} {
		b.Run(fmt.Sprint(channels), func(b *testing.B) {
			var databases []string
			for i := range channels {
				databases = append(databases, fmt.Sprint("tenant", i))
			}
			l := newLog(b, osDisk{}, b.TempDir(), 1<<30)
			must(b, l.Append("", batchOf(1, databases...)))
			b.ReportAllocs()
			for n := 0; b.Loop(); n++ {
				must(b, l.Append("", batchOf(n+2, databases[n%channels])))
			}
		})
	}
}
