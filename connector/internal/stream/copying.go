package stream

import (
	"slices"

	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// TablesAt lists the captured tables that a checkpoint's schema history has.
func (s *Spec) TablesAt(at *change.Checkpoint) []change.TableName {
	// Stored definitions do not depend on the kind of server.
	return pipeline.NewCatalog(pipeline.Server{}, at.Definitions).Tables(s.Filter)
}

// copying is sinks.Env.Copying.
func (s *Spec) copying(at *change.Checkpoint) ([]change.TableName, error) {
	state, err := snapshot.ParseState(at.Snapshot)
	if err != nil || !state.Busy() {
		return nil, err
	}
	tables := slices.DeleteFunc(s.TablesAt(at), func(table change.TableName) bool { return !state.Awaits(table) })
	for _, sweep := range state.Sweeps {
		if !slices.Contains(tables, sweep.Table) { // it has been dropped
			tables = append(tables, sweep.Table)
		}
	}
	return tables, nil
}
