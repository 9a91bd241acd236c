package connector_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/millrace-cdc/millrace/connector"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

// Once registered, a sink can be named in any configuration file:
//
//	sinks:
//	  - type: ledger
//	    file: ledger.json
//	    column: total
func init() {
	sinks.Register("ledger", func() sinks.Config {
		return &ledgerConfig{Settings: sinks.DefaultSettings("ledger")}
	})
}

type ledgerConfig struct {
	sinks.Settings `yaml:",inline"`
	File           string `yaml:"file"`
	Column         string `yaml:"column"`
}

func (c *ledgerConfig) Validate() error {
	var errs []error
	if c.File == "" {
		errs = append(errs, &sinks.KeyError{Key: "file", Err: errors.New("must name a file")})
	}
	if c.Column == "" {
		errs = append(errs, &sinks.KeyError{Key: "column", Err: errors.New("must name a DECIMAL column")})
	}
	return errors.Join(errs...)
}

func (c *ledgerConfig) NewSender(env sinks.Env) (sinks.Sender, error) {
	l := &ledger{file: c.File, column: c.Column}
	l.AbstractSender = sinks.NewAbstractSender(c.Settings, env, l.attempt)
	return l, nil
}

// ledger records in a file how one column changes. AbstractSender gives it Name,
// Stop, and a Send that retries.
type ledger struct {
	*sinks.AbstractSender
	file, column string
	stored       ledgerFile
}

// ledgerFile has the entries and their checkpoint. Storing both in one atomic write
// is what makes delivery exactly once. A database would use one transaction.
type ledgerFile struct {
	Entries    []string
	Checkpoint *change.Checkpoint
}

func readLedger(path string) (stored ledgerFile, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return stored, nil
	} else if err != nil {
		return stored, err // not a first start: that would skip or repeat changes
	}
	err = json.Unmarshal(data, &stored)
	return stored, err
}

// Start returns the checkpoint of the last batch, from which the stream resumes.
func (l *ledger) Start(context.Context) (_ *change.Checkpoint, err error) {
	l.stored, err = readLedger(l.file)
	return l.stored.Checkpoint, err
}

// attempt is one try at delivering a batch. After an error it gets the same batch
// again. A batch with no records still has a checkpoint to store.
func (l *ledger) attempt(_ context.Context, batch *change.Batch) error {
	next := ledgerFile{Entries: l.stored.Entries, Checkpoint: batch.Checkpoint}
	for _, record := range batch.Records {
		next.Entries = append(next.Entries, string(record.Value)) // a copy, as the batch is only borrowed
	}
	data, err := json.Marshal(next)
	if err != nil {
		return err
	}
	if err := renameio.WriteFile(l.file, data, 0o600); err != nil {
		return err
	}
	l.stored = next
	return nil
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
	out.Bytes = fmt.Appendf(out.Bytes, "%s %s: %s -> %s", e.TableName(), enc.column, enc.amount(e.Table, e.Before), enc.amount(e.Table, e.After))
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

// This example embeds the connector in a program and plugs in a third sender. To give
// such a program the millrace command line instead, see package cmd/millrace/cli.
func Example_customSender() {
	dir, err := os.MkdirTemp("", "ledger")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	file := filepath.Join(dir, "ledger.json")
	config, err := connector.LoadConfig("testdata/example.yaml", func(config *connector.Config) {
		config.StateDir = dir
		config.Sinks[0].(*ledgerConfig).File = file
	})
	if err != nil {
		log.Fatal(err)
	}

	// The second run resumes from the ledger's checkpoint, and so adds nothing.
	options := connector.RunOptions{Log: slog.New(slog.DiscardHandler), UntilCaughtUp: true}
	for range 2 {
		if err := connector.Run(context.Background(), config, options); err != nil {
			log.Fatal(err)
		}
	}

	stored, err := readLedger(file)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(strings.Join(stored.Entries, "\n"))
	// Output:
	// shop.orders total: none -> 9.50
	// shop.orders total: none -> 120.00
	// shop.orders total: 9.50 -> 12.00
	// shop.orders total: 120.00 -> none
	// shop.orders total: 12.00 -> 12.00
}
