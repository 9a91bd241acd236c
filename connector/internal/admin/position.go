// Package admin has the commands that work beside a stream, as functions of its Spec.
package admin

import (
	"context"

	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/sinks"
)

// SinkProgress is how far one sink has come.
type SinkProgress struct {
	Name string
	sinks.Progress
}

// Positions returns what could be read, also beside an error.
func Positions(ctx context.Context, spec *stream.Spec) ([]SinkProgress, error) {
	return stream.WithSinks(spec, func(s *stream.Sinks) ([]SinkProgress, error) { return inspect(ctx, s) })
}

func inspect(ctx context.Context, s *stream.Sinks) ([]SinkProgress, error) {
	progress, err := s.Inspect(ctx)
	all := make([]SinkProgress, len(s.All))
	for i, sink := range s.All {
		all[i] = SinkProgress{sink.Name(), progress[i]}
	}
	return all, err
}
