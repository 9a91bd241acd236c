package cli

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace-cdc/millrace/connector"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/filedump"
	"github.com/millrace-cdc/millrace/sinks/kafka"
)

func (a *app) dumpReplayCommand() *cobra.Command {
	var stream streamFlags
	var choice queryFlags
	var sinkName string
	cmd := &cobra.Command{
		Use:   "replay DIR",
		Short: "Send a dump's messages to Kafka",
		Long: `Send a dump's messages, exactly as stored, to the topics of a Kafka sink.

The stream may be running: the replay neither reads nor moves its checkpoint.
Messages are appended to the topics, so replaying twice sends them twice. A record
missed during an outage may have been committed after all, and is then duplicated.`,
		Example: `  # Deliver the records that the sink missed
  millrace dump replay ./millrace-state/shop/missed -c millrace.yaml

  # Fill another cluster with a table's last day
  millrace dump replay ./dump --table shop.orders --since 24h --name shop --kafka 127.0.0.1:9092`,
		Args: oneDir,
		RunE: func(cmd *cobra.Command, args []string) error {
			query, err := choice.query(time.Now())
			if err != nil {
				return err
			}
			config, err := stream.loadSinks(cmd)
			if err != nil {
				return err
			}
			sink, err := kafkaSink(&config, sinkName)
			if err != nil {
				return err
			}
			defer a.warnOfIdleFilters(cmd.Context(), args[0], query)()
			if query.Sink == "" && sameDir(args[0], filepath.Join(config.StateDir, config.Name, "missed")) {
				query.Sink = sink.Name // this sink already has the records that other sinks missed
			}
			if query.Sink != "" || filepath.Base(args[0]) == "missed" {
				a.log.Warn("records missed during an outage may already be in Kafka, " +
					"if only the commit's response was lost; the replay duplicates those, with the same source.seq")
			}
			query.Overtaken = a.warnOfGap
			replayer, err := sink.NewReplayer(sinks.Env{Stream: config.Name, Log: a.log})
			if err != nil {
				return err
			}
			defer replayer.Close()
			sent, err := replay(cmd.Context(), args[0], query, replayer)
			if err == nil {
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "Replayed %d records to sink %s.\n", sent, sink.Name)
			}
			return err
		},
	}
	stream.registerKafka(cmd.Flags())
	choice.register(cmd.Flags())
	cmd.Flags().StringVar(&sinkName, "sink", "", "the `NAME` of the Kafka sink, if there are several")
	return cmd
}

func kafkaSink(config *connector.Config, name string) (*kafka.Config, error) {
	found := slices.DeleteFunc(sinksOfType[*kafka.Config](config), func(sink *kafka.Config) bool { return name != "" && sink.Name != name })
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return nil, usagef("there are %d Kafka sinks: choose one with --sink", len(found))
	case name != "":
		return nil, usagef("no Kafka sink is named %q", name)
	}
	return nil, usagef("there is no Kafka sink: add one to the file, or give --kafka BROKERS")
}

func sameDir(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

// replay returns the number of records that Kafka has acknowledged.
//
// A batch ends between two transactions unless one is far larger than a batch, so that a replay
// resumed after an error need not repeat what was acknowledged.
func replay(ctx context.Context, dir string, query filedump.Query, replayer *kafka.Replayer) (sent int, err error) {
	const batchBytes, mostBytes, recordOverhead = 4 << 20, 16 << 20, 200
	var batch []change.Record
	var size int
	var first, last change.Position // of the latest batch
	flush := func() error {
		if len(batch) == 0 {
			return nil
		}
		if err := replayer.Send(ctx, batch); err != nil {
			return err
		}
		sent += len(batch)
		batch, size = batch[:0], 0
		return nil
	}
	err = filedump.Read(ctx, dir, query, func(record *change.Record) error {
		if size >= mostBytes || size >= batchBytes && record.Tx.Position != last {
			if err := flush(); err != nil {
				return err
			}
		}
		if len(batch) == 0 {
			first = record.Tx.Position
		}
		batch, last = append(batch, cloneRecord(*record)), record.Tx.Position
		size += len(record.Key) + len(record.Value) + recordOverhead
		return nil
	})
	if err == nil {
		err = flush()
	}
	if err != nil && sent > 0 {
		err = fmt.Errorf("%w; %d records were replayed before the error. Resume with --from %s "+
			"(this repeats any records from there on that did arrive)",
			err, sent, first)
	}
	return sent, err
}

func cloneRecord(r change.Record) change.Record {
	r.Key, r.Value, r.Headers = bytes.Clone(r.Key), bytes.Clone(r.Value), slices.Clone(r.Headers)
	for i := range r.Headers {
		r.Headers[i].Value = bytes.Clone(r.Headers[i].Value)
	}
	return r
}
