package connector

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// BatchLimit passes on a sender's limit: see pipeline.Limited.
func (s *sink) BatchLimit() int64 {
	if limited, ok := s.Sender.(pipeline.Limited); ok {
		return limited.BatchLimit()
	}
	return 0
}

// columnRules is Env.ColumnRules.
func (c *SourceConfig) columnRules() string {
	return fmt.Sprintf("%q %q %q", c.ExcludeColumns, c.IncludeColumns, c.MaskColumns)
}

// existingTables returns Env.Tables, which binlog files cannot answer.
func (s *stream) existingTables() func(context.Context) ([]change.TableName, error) {
	if slices.ContainsFunc(s.addresses, func(address source.Address) bool { return address.Dir != "" }) {
		return nil
	}
	return func(ctx context.Context) ([]change.TableName, error) {
		tables, err := s.capturedTables(ctx)
		if errors.Is(err, errSeesNoTable) {
			return nil, nil
		}
		return tables, err
	}
}
