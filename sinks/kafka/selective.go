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

// IsOutbox reports whether a table's rows are sent as the events that they hold.
func (s *KafkaSender) IsOutbox(table change.TableName) bool {
	return s.sink.layout.OutboxTables.Has(table)
}

// PartitionsByValue reports whether a row's partition depends on columns that its record's key lacks.
func (s *KafkaSender) PartitionsByValue(table *change.Table) bool {
	plan, err := s.sink.layout.Router.Plan(table)
	return err == nil && plan.NeedsMoreThanKey()
}
