package connector

import (
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/filedump"
	"github.com/millrace-cdc/millrace/sinks/kafka"
)

func init() {
	sinks.Register("kafka", func() sinks.Config { return kafka.NewConfig() })
	sinks.Register("file", func() sinks.Config { return filedump.NewConfig() })
	sinks.Register("stdout", func() sinks.Config { return stream.NewStdoutConfig() })
}

// sinksOrStdout returns the sinks that the stream runs with.
func (c Config) sinksOrStdout() []sinks.Config {
	if len(c.Sinks) == 0 {
		return []sinks.Config{stream.NewStdoutConfig()}
	}
	return c.Sinks
}
