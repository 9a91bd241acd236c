package capture

import (
	"context"
	"fmt"
	"slices"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// everyRename is a filter that gives each name a different mask, so that the catalog records every rename.
type everyRename struct{}

func (everyRename) Table(change.TableName) bool                  { return true }
func (everyRename) Column(change.TableName, string, bool) bool   { return true }
func (everyRename) Mask(change.TableName, string) *pipeline.Mask { return new(pipeline.Mask) }

// columnsAhead visits the names that the schema history will have at the binlog's end. A rewound
// stream may be positioned before the creation of a column that has since been renamed.
func (f *Filter) columnsAhead(ctx context.Context, src *source.Source, checkpoints []*change.Checkpoint, visit func(change.TableName, string)) error {
	checkpoints = slices.DeleteFunc(slices.Clone(checkpoints), func(c *change.Checkpoint) bool { return c == nil })
	if len(checkpoints) == 0 {
		return nil
	}
	end, err := src.End()
	if err != nil {
		return err
	}
	definitions, err := src.FollowRenames(ctx, source.Earliest(checkpoints), end, f)
	if mysqlconn.IsLost(err) {
		return err
	}
	pipeline.NewCatalog(src.Describe(), definitions).Columns(visit) // none, if the binlog cannot be read
	return nil
}

// checkPendingRenames fails for a rule that was changed to a column's new name before the stream
// has read the rename. The rows before the rename would be sent unmasked.
func (f *Filter) checkPendingRenames(ctx context.Context, src *source.Source, checkpoints []*change.Checkpoint) error {
	checkpoints = slices.DeleteFunc(slices.Clone(checkpoints), func(c *change.Checkpoint) bool { return c == nil })
	concealing := slices.Concat(f.exclude, f.masks)
	if len(checkpoints) == 0 || len(concealing) == 0 {
		return nil
	}
	from := source.Earliest(checkpoints)
	known := map[string]bool{}
	early := slices.Clone(concealing)
	pipeline.NewCatalog(src.Describe(), from.Definitions).Columns(func(table change.TableName, column string) {
		name := table.String() + "." + column
		known[name] = f.Table(table)
		early = slices.DeleteFunc(early, func(rule columnRule) bool { return rule.pattern.Match(name) })
	})
	if len(early) == 0 {
		return nil
	}
	end, err := src.End()
	if err != nil {
		return err
	}
	definitions, err := src.FollowRenames(ctx, from, end, everyRename{})
	if mysqlconn.IsLost(err) {
		return err
	}
	concealed := func(name string) bool { return f.excludes(name) || firstMatch(f.masks, name) != nil }
	var problems problem.List
	// After any other error there are no definitions, and the stream stops at the same position.
	pipeline.NewCatalog(src.Describe(), definitions).Renamed(func(name string, earlier []string) {
		rule := slices.IndexFunc(early, func(rule columnRule) bool { return rule.pattern.Match(name) })
		old := slices.IndexFunc(earlier, func(name string) bool { return known[name] })
		if rule >= 0 && old >= 0 && !slices.ContainsFunc(earlier, concealed) {
			problems.Add(early[rule].key, fmt.Errorf("%q covers %s, which is still named %s at the stream's position; "+
				"add a rule for the old name, and it will follow the rename", early[rule].text, name, earlier[old]))
		}
	})
	return problems.Err()
}
