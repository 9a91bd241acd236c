package connector

import (
	"context"

	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// observer is told what happens to a running stream.
type observer struct{}

// observe begins before the sinks start. The function that it returns is given
// the run's result.
func (s *stream) observe(_ context.Context, _ RunOptions) (ended func(error), err error) {
	return func(error) {}, nil
}

// started says that a sink has started, and what it holds, which may be nil.
func (o *observer) started(_ *sink, _ *change.Checkpoint) {}

// streaming says that the binlog is being read.
func (o *observer) streaming(_ source.Address, _ *source.Source) {}

// lost says that the source is away.
func (o *observer) lost(_ error) {}

// sent says that a sink has made a batch durable. Sinks call it at the same time.
func (o *observer) sent(_ *sink, _ *change.Batch) {}
