package filedump

import (
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

var _ sinks.Selective = (*FileDumpSender)(nil)

// Passes implements sinks.Selective.
func (s *FileDumpSender) Passes(table change.TableName, op change.Op) bool {
	return s.filter.operations[op] && s.filter.passesTable(table)
}
