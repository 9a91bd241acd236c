package connector

import (
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/kafka"
)

// NewPacker lets the pipeline pack the records of a Kafka sink. Other senders get single records.
func (s *sink) NewPacker() change.Packer { return kafka.NewPacker(s.Sender) }
