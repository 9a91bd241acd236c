package connector_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"

	"github.com/millrace-cdc/millrace/connector"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

// Once registered, a sink can be named in any configuration file:
//
//	sinks:
//	  - type: ledger
//	    column: total
func init() {
	sinks.Register("ledger", func() sinks.Config {
		return &ledgerConfig{Settings: sinks.DefaultSettings("ledger")}
	})
}

type ledgerConfig struct {
	sinks.Settings `yaml:",inline"`
	Column         string `yaml:"column"`
}

func (c *ledgerConfig) Validate() error {
	if c.Column == "" {
		return &sinks.KeyError{Key: "column", Err: errors.New("must name a DECIMAL column")}
	}
	return nil
}

func (c *ledgerConfig) NewSender(env sinks.Env) (sinks.Sender, error) {
	l := &ledger{column: c.Column}
	l.AbstractSender = sinks.NewAbstractSender(c.Settings, env, l.attempt)
	return l, nil
}

// ledger prints how one column changes. AbstractSender gives it Name, Stop, and
// a Send that retries.
type ledger struct {
	*sinks.AbstractSender
	column string
}

// Start finds no checkpoint, because a terminal keeps none. A durable
// destination returns the one that it stored with its last batch.
func (l *ledger) Start(context.Context) (*change.Checkpoint, error) { return nil, nil }

// attempt is one try at delivering a batch.
func (l *ledger) attempt(_ context.Context, batch *change.Batch) error {
	var lines []byte
	for _, record := range batch.Records {
		lines = append(lines, record.Value...)
	}
	_, err := os.Stdout.Write(lines)
	return err
}

// NewEncoder gives the ledger a format of its own. For the built-in formats,
// embed sinks.Encoding in the configuration and return its NewEncoder.
func (l *ledger) NewEncoder() change.Encoder { return ledgerEncoder{l.column} }

type ledgerEncoder struct{ column string }

func (enc ledgerEncoder) Encode(e *change.Event, out *change.Buffer) error {
	if e.Table == nil { // no row, but DDL or a transaction's boundary
		return nil
	}
	start := len(out.Bytes)
	out.Bytes = fmt.Appendf(out.Bytes, "%s %s: %s -> %s\n", e.TableName(), enc.column, enc.amount(e.Table, e.Before), enc.amount(e.Table, e.After))
	out.Add(e, nil, out.Bytes[start:])
	return nil
}

func (enc ledgerEncoder) amount(table *change.Table, row []change.Value) []byte {
	for i, value := range row {
		if table.Columns[i].Name == enc.column && value.State == change.Present {
			return value.Data
		}
	}
	return []byte("none")
}

// This example embeds the connector in a program and plugs in a third sender.
func Example_customSender() {
	stateDir, err := os.MkdirTemp("", "ledger")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(stateDir)

	config, err := connector.LoadConfig("testdata/example.yaml")
	if err != nil {
		log.Fatal(err)
	}
	config.StateDir = stateDir

	options := connector.RunOptions{Log: slog.New(slog.DiscardHandler), UntilCaughtUp: true}
	if err := connector.Run(context.Background(), config, options); err != nil {
		log.Fatal(err)
	}
	// Output:
	// shop.orders total: none -> 9.50
	// shop.orders total: none -> 120.00
	// shop.orders total: 9.50 -> 12.00
	// shop.orders total: 120.00 -> none
	// shop.orders total: 12.00 -> 12.00
}
