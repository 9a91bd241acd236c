package cli_test

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"

	"github.com/google/renameio/v2"

	"github.com/millrace-cdc/millrace/cmd/millrace/cli"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

// This is the main function of a program that has every millrace command, and one
// more type of sink:
//
//	sinks:
//	  - type: counter
//	    file: counts.json
func ExampleMain() {
	sinks.Register("counter", func() sinks.Config {
		return &counterConfig{Settings: sinks.DefaultSettings("counter")}
	})
	cli.Main("v1.0.0-counter")
}

type counterConfig struct {
	sinks.Settings `yaml:",inline"`
	File           string `yaml:"file"`
}

func (c *counterConfig) Validate() error {
	if c.File == "" {
		return &sinks.KeyError{Key: "file", Err: errors.New("must name a file")}
	}
	return nil
}

func (c *counterConfig) NewSender(env sinks.Env) (sinks.Sender, error) {
	s := &counter{file: c.File}
	s.AbstractSender = sinks.NewAbstractSender(c.Settings, env, s.attempt)
	return s, nil
}

// counter counts the changed rows of each table.
type counter struct {
	*sinks.AbstractSender
	file string
}

// counts are stored in one write with their checkpoint, so no row is counted twice.
type counts struct {
	Rows       map[string]int
	Checkpoint *change.Checkpoint
}

func (s *counter) read() (counts, error) {
	stored := counts{Rows: map[string]int{}}
	data, err := os.ReadFile(s.file)
	if errors.Is(err, fs.ErrNotExist) {
		return stored, nil
	} else if err != nil {
		return stored, err
	}
	err = json.Unmarshal(data, &stored)
	return stored, err
}

func (s *counter) Start(context.Context) (*change.Checkpoint, error) {
	stored, err := s.read()
	return stored.Checkpoint, err
}

// Inspect is optional. With it, "position" shows the sink's checkpoint and can move it.
func (s *counter) Inspect(context.Context) (sinks.Progress, error) {
	stored, err := s.read()
	return sinks.Progress{Checkpoint: stored.Checkpoint}, err
}

func (s *counter) attempt(_ context.Context, batch *change.Batch) error {
	stored, err := s.read()
	if err != nil {
		return err
	}
	for _, record := range batch.Records {
		stored.Rows[string(record.Value)]++
	}
	stored.Checkpoint = batch.Checkpoint
	data, err := json.Marshal(stored)
	if err != nil {
		return err
	}
	return renameio.WriteFile(s.file, data, 0o600)
}

func (s *counter) NewEncoder() change.Encoder { return tableNames{} }

// tableNames encodes a row as the name of its table.
type tableNames struct{}

func (tableNames) Encode(e *change.Event, out *change.Buffer) error {
	if e.Op.IsRow() {
		start := len(out.Bytes)
		out.Bytes = append(out.Bytes, e.TableName().String()...)
		out.Add(e, nil, out.Bytes[start:])
	}
	return nil
}
