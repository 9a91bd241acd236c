package cuts_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka"
	"github.com/millrace-cdc/millrace/sinks/kafka/cuts"
)

// Money moves between two tables, and so between two topics. At each cut it is all there.
func Example() {
	brokers, stop := streamTransfers()
	defer stop()

	reader, err := cuts.NewReader(cuts.Options{Topic: "bank.cuts"}, kgo.SeedBrokers(brokers...))
	check(err)
	defer reader.Close()

	balances := map[string]int{}
	for range 3 {
		cut, err := reader.Next(context.Background(), func(record *kgo.Record) error {
			var message struct {
				After  struct{ Balance int }
				Source struct{ Table string }
			}
			err := json.Unmarshal(record.Value, &message)
			balances[message.Source.Table] = message.After.Balance
			return err
		})
		check(err)
		// A consumer would commit here, and store the cut for Options.After.
		fmt.Println(cut.File, cut.Pos, balances)
	}
	// Output:
	// binlog.000001 1000 map[checking:100 savings:0]
	// binlog.000001 2000 map[checking:70 savings:30]
	// binlog.000001 3000 map[checking:40 savings:60]
}

// streamTransfers stands in for `millrace run`: it sends three transactions through the
// Kafka sink, to a broker in this process.
func streamTransfers() (brokers []string, stop func()) {
	cluster, ctx := kfake.MustCluster(kfake.NumBrokers(1)), context.Background()
	config := kafka.NewConfig()
	config.Brokers, config.Cuts, config.SendTimeout = cluster.ListenAddrs(), &kafka.CutsConfig{}, time.Minute
	dir, err := os.MkdirTemp("", "millrace")
	check(err)
	defer os.RemoveAll(dir)
	sender, err := config.NewSender(sinks.Env{Stream: "bank", StateDir: dir})
	check(err)
	defer func() { _ = sender.Stop() }()
	_, err = sender.Start(ctx)
	check(err)

	for n := range uint64(3) {
		var out change.Buffer
		for name, balance := range map[string]uint64{"checking": 100 - 30*n, "savings": 30 * n} {
			table := &change.Table{TableName: change.TableName{Database: "bank", Name: name}, Columns: []change.Column{{Name: "balance", Type: change.Int}}}
			row := []change.Value{{State: change.Present, Num: balance}}
			check(sender.NewEncoder().Encode(&change.Event{Op: change.Insert, Table: table, After: row, Tx: &change.Transaction{}}, &out))
		}
		at := &change.Checkpoint{Position: change.Position{File: "binlog.000001", Offset: 1000 * (n + 1)}, Seq: n + 1, CaughtUp: time.Now()}
		check(sender.Send(ctx, &change.Batch{Records: out.Records, Checkpoint: at}))
		check(sender.(sinks.Flusher).Flush(ctx))
	}
	return cluster.ListenAddrs(), cluster.Close
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
