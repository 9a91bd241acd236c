package runner

import (
	"context"

	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka"
)

// destination is a sink as the pipeline sees it.
type destination struct {
	*stream.Sink
	observer *observer
}

func (s destination) Send(ctx context.Context, batch *change.Batch) error {
	s.observer.sending(s.Sink, batch)
	if err := s.Sink.Send(ctx, batch); err != nil {
		return err
	}
	s.observer.sent(s.Sink, batch)
	return nil
}

// NewPacker lets the pipeline pack the records of a Kafka sink. Other senders get single records.
func (s destination) NewPacker() change.Packer { return kafka.NewPacker(s.Sender) }

// BatchLimit passes on a sender's limit: see pipeline.Limited.
func (s destination) BatchLimit() int64 {
	if limited, ok := s.Sender.(pipeline.Limited); ok {
		return limited.BatchLimit()
	}
	return 0
}

// Extras implements pipeline.ExtrasSink.
func (s destination) Extras() change.Extras { return sinks.ExtrasOf(s.Config) }

// Passes implements pipeline.SelectiveSink.
func (s destination) Passes(table change.TableName, op change.Op) bool {
	selective, ok := s.Sender.(sinks.Selective)
	return !ok || selective.Passes(table, op)
}
