package runner

import (
	"context"

	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/kafka"
)

// clock returns nil unless a sink writes cuts. Binlog files have no clock.
func (s *runner) clock(src *source.Source) (clock *pipeline.Clock) {
	if src.Server == nil {
		return nil
	}
	for _, config := range s.spec.Sinks {
		sink, isKafka := config.(*kafka.Config)
		if isKafka && sink.Cuts != nil && (clock == nil || sink.Cuts.Interval() < clock.Every) {
			clock = &pipeline.Clock{Every: sink.Cuts.Interval(), Read: src.Server.ReadClock}
		}
	}
	return clock
}

// end returns the binlog's end, with its time if a sink needs that.
func (s *runner) end(ctx context.Context, src *source.Source) (*change.Checkpoint, error) {
	if clock := s.clock(src); clock != nil {
		return clock.Read(ctx)
	}
	return src.End()
}
