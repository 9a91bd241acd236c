package runner

import (
	"context"
	"sync"

	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

// prepareSinks tells the sinks, once, which tables are captured at the stream's starting position.
func (f *follower) prepareSinks(ctx context.Context, server pipeline.Server, from *change.Checkpoint) error {
	if f.prepared {
		return nil
	}
	f.prepared = true
	f.warnOfResync(server, from)
	tables := sync.OnceValue(func() []change.TableName {
		return pipeline.NewCatalog(server, from.Definitions).Tables(f.spec.Filter)
	})
	for _, sink := range f.sinks.All {
		if preparer, ok := sink.Sender.(sinks.Preparer); ok {
			if err := preparer.Prepare(ctx, tables); err != nil {
				return sink.Explain(err)
			}
		}
	}
	return nil
}
