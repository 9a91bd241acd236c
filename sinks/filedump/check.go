package filedump

import (
	"context"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

// Check implements sinks.Checker.
func (s *FileDumpSender) Check(ctx context.Context, tables []*change.Table) (found sinks.Findings) {
	found.CheckFolder("dir", s.config.Dir, s.config.SegmentSize)
	found.CheckEncoding(ctx, &s.config.Encoding)
	if tables != nil {
		names := make([]change.TableName, len(tables))
		for i, table := range tables {
			names[i] = table.TableName
			if s.filter.passesTable(table.TableName) {
				found.CheckSchema(&s.config.Encoding, table)
			}
		}
		found.CheckRenames(&s.config.Encoding, tables)
		found.CheckPatterns("tables", s.config.Tables, names)
		found.CheckPatterns("exclude_tables", s.config.ExcludeTables, names)
	}
	return found
}
