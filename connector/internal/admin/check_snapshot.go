package admin

import (
	"cmp"
	"context"
	"slices"

	"github.com/millrace-cdc/millrace/connector/internal/check"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

// checkSnapshots tests snapshot.tables and snapshot.url against the first source that answers.
func checkSnapshots(ctx context.Context, spec *stream.Spec, captured []*change.Table) (choice, replica sinks.Findings) {
	patterns := spec.Snapshot.Choice.Patterns
	if captured == nil || patterns == nil && spec.Snapshot.Replica == nil {
		return nil, nil
	}
	src, err := spec.OpenAny(ctx)
	if err != nil {
		return nil, nil // the source's own checks report the error
	}
	defer src.Close()
	var names []change.TableName
	for _, table := range captured {
		names = append(names, table.TableName)
	}
	chosen := spec.Snapshot.Choice.Among(names)
	if patterns != nil {
		choice.CheckPatterns("snapshot.tables", patterns, names)
		if err := spec.TryConditions(ctx, src.Server, chosen); err != nil {
			choice.Fail("tables", err.Error())
		}
		choice.Pass("tables", "start: snapshot copies "+cmp.Or(check.ListTables(chosen), "no table"))
	}
	if address := spec.Snapshot.Replica; address != nil {
		tables := slices.DeleteFunc(slices.Clone(captured), func(table *change.Table) bool { return !spec.Snapshot.Choice.Has(table.TableName) })
		options := check.Stream{Dialer: spec.Source.Dialer(*address), TLS: spec.TLS, Filter: spec.Filter, LockKeyless: spec.Snapshot.LockKeyless}
		replica = check.Replica(ctx, spec.Replica(src.Server), options, tables)
	}
	return choice, replica
}
