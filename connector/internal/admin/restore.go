package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// restorer is a sender that can rebuild its lost state from local files.
type restorer interface {
	Restorable(context.Context) (*change.Checkpoint, error)
	Restore(context.Context, *change.Checkpoint) error
}

// RestorePlan describes how lost state topics would be rebuilt. Nothing changes until Apply.
type RestorePlan struct {
	checkpoints map[string]*change.Checkpoint // by sink
}

// PlanRestore finds the Kafka sinks whose state topic has no checkpoint, and the local checkpoint
// of each. It fails if there is no such sink.
func PlanRestore(ctx context.Context, spec *stream.Spec) (*RestorePlan, error) {
	return stream.WithSinks(spec, func(s *stream.Sinks) (*RestorePlan, error) {
		plan := &RestorePlan{checkpoints: map[string]*change.Checkpoint{}}
		var unknown error // for example, a new sink
		for _, sink := range s.All {
			sender, ok := sink.Sender.(restorer)
			if !ok {
				continue
			}
			if checkpoint, err := sender.Restorable(ctx); checkpoint != nil {
				plan.checkpoints[sink.Name()] = checkpoint
			} else {
				unknown = problem.Join(unknown, sink.Explain(err))
			}
		}
		if len(plan.checkpoints) == 0 {
			return nil, cmp.Or(unknown, errors.New("no Kafka sink of the stream has lost its checkpoint"))
		}
		return plan, nil
	})
}

// String describes, for the operator, what would be repeated.
func (p *RestorePlan) String() string {
	var text strings.Builder
	for _, sink := range slices.Sorted(maps.Keys(p.checkpoints)) {
		fmt.Fprintf(&text, "sink %s\n  from  no checkpoint\n  to    %s\n", sink, source.DescribeCheckpoint(p.checkpoints[sink]))
		text.WriteString("  skips nothing\n  REPEATS the changes delivered after that: " +
			"about one second's worth if the stream was killed,\n  plus everything that it has since delivered from " +
			"another machine\n")
	}
	return text.String()
}

// Apply stores the checkpoints, and then delivers the changes in the fallbacks.
func (p *RestorePlan) Apply(ctx context.Context, spec *stream.Spec) (err error) {
	s, err := stream.NewSinks(spec)
	if err != nil {
		return err
	}
	defer func() { err = problem.Join(err, s.Stop()) }()
	s.All = slices.DeleteFunc(s.All, func(sink *stream.Sink) bool { return p.checkpoints[sink.Name()] == nil })
	if err := s.LockDir(); err != nil {
		return err
	}
	for _, sink := range s.All {
		if err := sink.Sender.(restorer).Restore(ctx, p.checkpoints[sink.Name()]); err != nil {
			return sink.Explain(err)
		}
	}
	if err := s.StartSenders(ctx); err != nil {
		return err
	}
	return s.Flush(ctx)
}
