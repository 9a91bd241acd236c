package admin

import (
	"context"
	"strings"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// carryRules keeps column rules attached to renamed columns across a move. It follows renames from
// the nearest checkpoint that the stream knows to the target, whose definitions may come from the
// server.
func (m *mover) carryRules(ctx context.Context, step *moveStep, r route) error {
	from := r.known
	if from == nil {
		return nil
	}
	reread, err := change.ParsePatterns(m.Reread...)
	if err != nil {
		return err
	}
	catalog := pipeline.NewCatalog(m.source.Describe(), from.Definitions)
	released := catalog.DismissDoubts(m.spec.Filter, func(name change.TableName) bool { return reread.Match(name.String()) })
	if len(released) > 0 {
		step.notes = append(step.notes, "WARNING: sends "+strings.Join(released, ", ")+
			" UNMASKED, although it may hold the values of a masked or excluded column")
	}
	if err := m.forgetNames(catalog, step); err != nil {
		return err
	}
	earlier := *from
	earlier.Definitions = catalog.Definitions()
	skips := r.history == nil || !m.reached(from, step.to)
	if skips && m.spec.Filter.HasColumnRules() {
		switch followed, err := m.source.FollowRenames(ctx, &earlier, step.to, m.spec.Filter); {
		case err == nil:
			earlier.Definitions = followed
		case mysqlconn.IsLost(err) || ctx.Err() != nil:
			return err
		default:
			step.notes = append(step.notes, "WARNING: the skipped binlog cannot be read, "+
				"so column rules cannot follow renames in it; check that the rules cover the current column names")
		}
	}
	catalog = pipeline.NewCatalog(m.source.Describe(), step.to.Definitions)
	catalog.Adopt(earlier.Definitions, m.spec.Filter)
	for _, doubt := range catalog.Doubts(m.spec.Filter) {
		step.notes = append(step.notes, "the stream will stop, because "+doubt.Error())
	}
	step.to.Definitions = catalog.Definitions()
	return nil
}

func (m *mover) forgetNames(catalog *pipeline.Catalog, step *moveStep) error {
	if len(m.ForgetNames) == 0 {
		return nil
	}
	patterns, err := change.ParsePatterns(m.ForgetNames...)
	if err != nil {
		return &problem.ConfigError{Key: "forget-names", Err: err}
	}
	note := "no table that matches " + strings.Join(m.ForgetNames, ", ") + " has inherited a rule"
	if forgotten := catalog.ForgetNames(func(name change.TableName) bool { return patterns.Match(name.String()) }); len(forgotten) > 0 {
		note = "WARNING: no longer applies the rules of " + strings.Join(forgotten, ", ") + "; a column with no rule of its own is sent UNMASKED"
	}
	step.notes = append(step.notes, note)
	return nil
}
