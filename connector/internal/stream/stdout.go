package stream

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

// StdoutConfig is the sink of type stdout, which a stream with no sinks gets.
type StdoutConfig struct {
	sinks.Settings `yaml:",inline"`
	sinks.Encoding `yaml:",inline"`
}

// NewStdoutConfig returns the defaults.
func NewStdoutConfig() *StdoutConfig {
	return &StdoutConfig{sinks.DefaultSettings("stdout"), sinks.DefaultEncoding()}
}

// ForShard implements sinks.Shardable.
func (c *StdoutConfig) ForShard(shard sinks.Shard) sinks.Config {
	own := *c
	own.Shard = shard
	return &own
}

// printing keeps the lines of different shards from interleaving.
var printing sync.Mutex

// NewSender implements sinks.Config.
func (c *StdoutConfig) NewSender(env sinks.Env) (sinks.Sender, error) {
	return newStdoutSender(c, env, os.Stdout), nil
}

// stdoutSender prints each message's value on a line. It has no checkpoint, because there is no way
// to know how much of its output was read.
type stdoutSender struct {
	*sinks.AbstractSender
	encoding sinks.Encoding
	env      sinks.Env
	out      *bufio.Writer
}

func newStdoutSender(c *StdoutConfig, env sinks.Env, out io.Writer) *stdoutSender {
	s := &stdoutSender{encoding: c.Encoding, env: env, out: bufio.NewWriterSize(out, 64<<10)}
	s.AbstractSender = sinks.NewAbstractSender(c.Settings, env, s.print)
	return s
}

func (s *stdoutSender) NewEncoder() change.Encoder { return s.encoding.NewEncoder(s.env) }

func (s *stdoutSender) Start(context.Context) (*change.Checkpoint, error) { return nil, nil }

// print makes every error fatal, because a retry would repeat part of the batch.
func (s *stdoutSender) print(_ context.Context, batch *change.Batch) error {
	printing.Lock()
	defer printing.Unlock()
	for i := range batch.Records {
		if value := batch.Records[i].Value; value != nil {
			_, _ = s.out.Write(value) // Flush returns the first error
			_ = s.out.WriteByte('\n')
		}
	}
	if err := s.out.Flush(); err != nil {
		return sinks.Fatal(fmt.Errorf("write to standard output: %w", err))
	}
	return nil
}
