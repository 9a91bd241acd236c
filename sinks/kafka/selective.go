package kafka

import (
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

var _ sinks.Selective = (*KafkaSender)(nil)

// Passes implements sinks.Selective. An outbox table's updates and deletions are never sent.
func (s *KafkaSender) Passes(table change.TableName, op change.Op) bool {
	isEvent := op == change.Insert || op == change.Read
	return s.sink.layout.Operations[op] && (isEvent || !s.sink.layout.OutboxTables.Has(table))
}
