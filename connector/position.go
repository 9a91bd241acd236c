package connector

import (
	"context"
	"fmt"

	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/sinks"
)

// SinkProgress is how far one sink has come.
type SinkProgress struct {
	Name string
	sinks.Progress
}

// Positions reports each sink's progress without disturbing a stream that runs.
// A sink that cannot be inspected has no checkpoint in it. Beside an error, it
// returns what could be read.
func Positions(ctx context.Context, config Config) (progress []SinkProgress, err error) {
	err = withStream(config, func(s *stream) error {
		progress, err = s.inspect(ctx)
		return err
	})
	return progress, err
}

func (s *stream) inspect(ctx context.Context) ([]SinkProgress, error) {
	all := make([]SinkProgress, len(s.sinks))
	errs := make([]error, len(s.sinks))
	for i, sink := range s.sinks {
		all[i].Name = sink.Name()
		if inspector, ok := sink.Sender.(sinks.Inspector); ok {
			all[i].Progress, errs[i] = inspector.Inspect(ctx)
			errs[i] = sink.explain(errs[i])
		}
	}
	return all, together(errs...)
}

// openAny opens the first of the stream's sources that answers.
func (s *stream) openAny(ctx context.Context) (src *source.Source, errs error) {
	for _, address := range s.addresses {
		src, err := source.Open(ctx, address, s.options)
		if err == nil {
			return src, nil
		}
		errs = together(errs, fmt.Errorf("source %s: %w", address, err))
	}
	return nil, errs
}
