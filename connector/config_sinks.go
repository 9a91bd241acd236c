package connector

import (
	"github.com/millrace-cdc/millrace/sinks"
)

func init() {
	sinks.Register("stdout", func() sinks.Config { return newStdoutConfig() })
}

// sinksOrStdout returns the sinks that the stream runs with.
func (c Config) sinksOrStdout() []sinks.Config {
	if len(c.Sinks) == 0 {
		return []sinks.Config{newStdoutConfig()}
	}
	return c.Sinks
}
