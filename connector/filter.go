package connector

import (
	"errors"

	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// filter is the pipeline.Filter of a SourceConfig.
type filter struct {
	everyTable                            bool
	tables, excludeTables, excludeColumns change.Patterns
}

func newFilter(config SourceConfig) (*filter, error) {
	f := &filter{everyTable: len(config.Tables) == 0}
	var errs [3]error
	f.tables, errs[0] = change.ParsePatterns(config.Tables...)
	f.excludeTables, errs[1] = change.ParsePatterns(config.ExcludeTables...)
	f.excludeColumns, errs[2] = change.ParsePatterns(config.ExcludeColumns...)
	return f, errors.Join(errs[:]...)
}

func (f *filter) Table(name change.TableName) bool {
	if f.excludeTables.Match(name.String()) {
		return false
	}
	if f.everyTable {
		return !source.IsSystemDatabase(name.Database)
	}
	return f.tables.Match(name.String())
}

func (f *filter) Column(table change.TableName, column string) bool {
	return !f.excludeColumns.Match(table.String() + "." + column)
}
