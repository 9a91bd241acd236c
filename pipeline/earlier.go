package pipeline

import (
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/history"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema"
)

// EarlierSelections returns, newest first, the definitions that some tables have had
// within a checkpoint's schema history. They serve only for [Selection.AsSent].
//
// Deprecated: Exported only for Millrace's own packages.
func EarlierSelections(
	server Server, at *change.Checkpoint, filter Filter, names []change.TableName,
) (map[change.TableName][]Selection, error) {
	past, err := history.Open(server.History(), at)
	if err != nil {
		return nil, err
	}
	now, found := schema.NewTracker(server.schema(), past.Tables()), map[change.TableName][]Selection{}
	for _, name := range names {
		for _, text := range past.Earlier(now.Key(name)) {
			then := schema.NewTracker(server.schema(), past.Tables().With(map[string]string{now.Key(name): text}))
			if definition, _ := then.Table(name); definition != nil {
				found[name] = append(found[name], Selection{project(name, definition, filter, then.Lineage(name))})
			}
		}
	}
	return found, nil
}
