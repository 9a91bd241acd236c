package kafka

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"testing"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

func TestEncoderAllocatesNothingPerRow(t *testing.T) {
	sender, err := validConfig().NewSender(sinks.Env{Stream: "s"})
	must(t, err)
	encoder, tx := sender.NewEncoder(), &change.Transaction{Position: position(1)}
	events := []*change.Event{
		{Op: change.Insert, Tx: tx, Table: orders, After: row(1, "note")},
		{Op: change.Delete, Tx: tx, Table: table("shop", "größe"), Before: row(2, "note")},
	}
	var out change.Buffer
	allocations := testing.AllocsPerRun(100, func() {
		out.Reset()
		for _, e := range events {
			must(t, encoder.Encode(e, &out))
		}
	})
	if allocations > 0 {
		t.Errorf("two rows took %v allocations", allocations)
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
