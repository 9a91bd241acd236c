package connector

import (
	"context"
	"fmt"
	"slices"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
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
func (s *stream) existingTables() func(context.Context, *change.Checkpoint) ([]change.TableName, error) {
	if slices.ContainsFunc(s.addresses, func(address mysqlconn.Address) bool { return address.Dir != "" }) {
		return nil
	}
	return s.tablesThatMayExist
}

// tablesThatMayExist lists the captured tables that the user sees, and those that the
// schema history has at the binlog's end. A table that the user does not see may only
// lack a grant, so nothing but DDL proves that it is gone.
func (s *stream) tablesThatMayExist(ctx context.Context, from *change.Checkpoint) ([]change.TableName, error) {
	src, err := s.openAny(ctx)
	if err != nil {
		return nil, err
	}
	defer src.Close()
	visible, err := listTables(ctx, src.Server.Dial)
	if err != nil {
		return nil, err
	}
	tables := slices.DeleteFunc(visible, func(name change.TableName) bool { return !s.filter.Table(name) })
	if from == nil {
		return tables, nil
	}
	end, err := src.End()
	if err != nil {
		return nil, err
	}
	definitions, err := src.FollowRenames(ctx, from, end, nil)
	if mysqlconn.IsLost(err) || err != nil && ctx.Err() != nil {
		return nil, err
	} else if err != nil { // a binlog that cannot be read proves nothing
		definitions = from.Definitions
	}
	return append(tables, pipeline.NewCatalog(src.Describe(), definitions).Tables(s.filter)...), nil
}
