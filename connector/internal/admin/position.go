// Package admin implements the commands that operate on a stream from outside its process. Each is
// a function of the stream's Spec.
package admin

import (
	"context"

	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/sinks"
)

// SinkProgress is one sink's position.
type SinkProgress struct {
	Name string
	sinks.Progress
}

// Positions returns the sinks' positions. On error, it still returns those that could be read.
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
