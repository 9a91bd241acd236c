package capture

import (
	"errors"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Rows restricts the tables that its patterns match to the rows that meet a condition.
type Rows struct {
	Tables []string
	Where  string
}

type rowRule struct {
	key       string
	texts     []string
	tables    change.Patterns
	condition *pipeline.Condition
}

func newRowRule(key string, rows Rows) (rowRule, error) {
	tables, tablesErr := change.ParsePatterns(rows.Tables...)
	condition, whereErr := pipeline.ParseCondition(key+".where", rows.Where)
	return rowRule{key, rows.Tables, tables, condition}, errors.Join(tablesErr, whereErr)
}

// Conditions implements pipeline.RowFilter. An online schema change copies all rows of a table, so
// its shadow table gets the original's conditions.
func (f *Filter) Conditions(table change.TableName) (conditions []*pipeline.Condition) {
	for _, rule := range f.rows {
		original, isCopy := pipeline.OriginalOf(table)
		if rule.tables.Match(table.String()) || isCopy && rule.tables.Match(original.String()) {
			conditions = append(conditions, rule.condition)
		}
	}
	return conditions
}

// SkipsUnchanged implements pipeline.RowFilter.
func (f *Filter) SkipsUnchanged() bool { return f.skipUnchanged }

// CheckRowFilters fails for a pattern that matches no captured table, which would let
// all rows through, and for a condition that cannot be evaluated. The stream may be
// behind DDL, so a table's definition in one of the checkpoints counts as well as the
// server's. The checkpoints may be nil.
func (f *Filter) CheckRowFilters(src *source.Source, checkpoints []*change.Checkpoint) error {
	if src.Server == nil || len(f.rows) == 0 {
		return nil
	}
	image, err := src.Server.RowImage()
	if err != nil {
		return err
	}
	today, err := src.Server.Catalog(func(name change.TableName) bool { return f.Table(name) && f.Conditions(name) != nil })
	if err != nil {
		return err
	}
	catalogs := []*pipeline.Catalog{today}
	for _, checkpoint := range checkpoints {
		if checkpoint != nil {
			catalogs = append(catalogs, pipeline.NewCatalog(src.Describe(), checkpoint.Definitions))
		}
	}
	problems := f.checkRowRules(catalogs)
	if !strings.HasPrefix(image, "FULL") {
		problems.Addf("source.filters", "binlog_row_image is %s, so the binlog does not show whether a row enters or leaves a filter: set it to FULL", image)
	}
	return problems.Err()
}

func (f *Filter) checkRowRules(catalogs []*pipeline.Catalog) (problems problem.List) {
	var tables []change.TableName
	// unsuited maps a table to nil if any of its definitions fits its conditions.
	unsuited := map[change.TableName]*pipeline.ConditionError{}
	for _, catalog := range catalogs {
		for _, name := range catalog.Tables(f) {
			earlier, seen := unsuited[name]
			if seen && earlier == nil || f.Conditions(name) == nil {
				continue
			}
			_, err := catalog.Selection(name, f)
			unsuitable, _ := errors.AsType[*pipeline.ConditionError](err)
			if !seen {
				tables, unsuited[name] = append(tables, name), unsuitable
			} else if err == nil {
				unsuited[name] = nil
			}
		}
	}
	slices.SortFunc(tables, func(a, b change.TableName) int { return strings.Compare(a.String(), b.String()) })
	for _, name := range tables {
		if unsuited[name] != nil {
			problems.Add("", unsuited[name])
		}
	}
	for _, rule := range f.rows {
		for _, text := range rule.texts {
			if pattern, err := change.ParsePatterns(text); err == nil && !matchesAny(pattern, tables) {
				problems.Addf(rule.key+".tables", "%q matches no captured table that the source user can see; correct it or remove it", text)
			}
		}
	}
	return problems
}
