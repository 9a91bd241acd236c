package runner

import (
	"strings"

	"github.com/millrace-cdc/millrace/connector/internal/admin"
	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

// oldestNeeded returns pipeline.Config.Oldest, which keeps the schema history whole during a sweep.
func oldestNeeded(server *source.Server, copier *snapshot.Copier) func() *change.Checkpoint {
	return func() *change.Checkpoint {
		if copier.Sweeping() {
			return nil
		}
		return server.Oldest()
	}
}

// warnOfResync logs what check says of snapshot.resync_after_ddl.
func (s *runner) warnOfResync(server pipeline.Server, from *change.Checkpoint) {
	if !s.spec.Snapshot.ResyncAfterDDL {
		return
	}
	catalog := pipeline.NewCatalog(server, from.Definitions)
	var tables []*change.Table
	for _, name := range catalog.Tables(s.spec.Filter) {
		if selection, err := catalog.Selection(name, s.spec.Filter); err == nil {
			tables = append(tables, selection.Sent())
		}
	}
	for _, finding := range admin.CheckResync(s.sinks, tables).At(sinks.LevelWarning) {
		s.spec.Log.Warn(strings.Join(append([]string{"snapshot.resync_after_ddl: " + finding.Message}, finding.Fix...), "; "))
	}
}
