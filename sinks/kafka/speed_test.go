package kafka

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

func TestEncoderAllocatesNothingPerRow(t *testing.T) {
	events := []change.Event{
		insertion(orders, 1, "note"), update(row(1, "a"), row(1, "b")), outboxEvent("order", "{}"),
		{Op: change.Delete, Table: table("shop", "größe"), Before: row(2, "note")},
	}
	for i := range events {
		events[i].Tx = &change.Transaction{Position: position(1)}
	}
	for partitioner := range partitioners {
		encoder := encoderFor(t, func(c *Config) {
			c.Partitioner, c.Outbox.Tables = partitioner, patterns("*.outbox")
			c.Routes = []Route{{Tables: patterns("shop.orders"), Key: []string{"title"}, Partitioning: byNote()}}
		})
		var out change.Buffer
		allocations := testing.AllocsPerRun(100, func() {
			out.Reset()
			for i := range events {
				must(t, encoder.Encode(&events[i], &out))
			}
		})
		if allocations > 0 {
			t.Errorf("%s: the rows took %v allocations", partitioner, allocations)
		}
	}
}

// BenchmarkSend includes the in-process broker's share.
func BenchmarkSend(b *testing.B) {
	for _, codec := range []string{"none", "snappy", "lz4", "zstd", "gzip"} {
		b.Run(codec, func(b *testing.B) {
			const rows = 20_000
			r := newRig(b)
			r.config.Compression, r.config.Partitions, r.env.Log = codec, 6, slog.New(slog.DiscardHandler)
			p, dice := r.start(), rand.New(rand.NewPCG(1, 2))
			for range rows {
				p.insert(orders, fmt.Sprintf("order %x of customer %d: %0300d", dice.Uint64(), dice.Uint32(), dice.Uint64()))
			}
			batch := p.buffer
			b.ReportAllocs()
			for b.Loop() {
				p.buffer = batch
				p.send()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*rows), "ns/row")
		})
	}
}
