// Package capture decides which tables, columns and rows a stream sends.
package capture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Rules are the patterns of a stream's configuration.
type Rules struct {
	Tables, ExcludeTables          []string
	Databases                      []string
	IncludeColumns, ExcludeColumns []string
	Masks                          []Mask
	Rows                           []Rows
	SkipUnchanged                  bool
}

// Mask replaces the values of the columns that its patterns match.
type Mask struct {
	Columns []string
	With    *pipeline.Mask
}

// Filter is the pipeline.Filter of some Rules.
type Filter struct {
	Scope            snapshot.Scope
	captures         func(change.TableName) bool
	include, exclude []columnRule
	// spare holds the exceptions to exclude.
	spare, masks  []columnRule
	rows          []rowRule
	skipUnchanged bool
}

// columnRule is one pattern of database.table.column.
type columnRule struct {
	key, text string
	pattern   change.Patterns
	mask      *pipeline.Mask
}

// NewFilter compiles the rules.
func NewFilter(config Rules) (*Filter, error) {
	f := &Filter{Scope: snapshot.Scope{Tables: config.Tables, Exclude: config.ExcludeTables, Databases: config.Databases}}
	f.skipUnchanged = config.SkipUnchanged
	var errs error
	f.captures, errs = f.Scope.Compile()
	compile := func(key string, texts []string, mask *pipeline.Mask) (rules []columnRule) {
		for _, text := range texts {
			pattern, err := change.ParsePatterns(text)
			rules, errs = append(rules, columnRule{key, text, pattern, mask}), errors.Join(errs, err)
		}
		return rules
	}
	f.include = compile("source.include_columns", config.IncludeColumns, nil)
	for _, text := range config.ExcludeColumns {
		if pattern, spares := cutMark(text); spares {
			f.spare = append(f.spare, compile("source.exclude_columns", []string{pattern}, nil)...)
		} else {
			f.exclude = append(f.exclude, compile("source.exclude_columns", []string{text}, nil)...)
		}
	}
	for i, mask := range config.Masks {
		f.masks = append(f.masks, compile(problem.Item("source.mask_columns", i), mask.Columns, mask.With)...)
	}
	for i, rows := range config.Rows {
		rule, err := newRowRule(problem.Item("source.filters", i), rows)
		f.rows, errs = append(f.rows, rule), errors.Join(errs, err)
	}
	return f, errs
}

// cutMark removes the leading ! of an exception.
func cutMark(text string) (pattern string, found bool) {
	return strings.CutPrefix(strings.TrimSpace(text), "!")
}

// WithoutMarks returns the patterns of Rules.ExcludeColumns with any leading ! removed.
func WithoutMarks(texts []string) []string {
	patterns := make([]string, len(texts))
	for i, text := range texts {
		patterns[i], _ = cutMark(text)
	}
	return patterns
}

// Table implements pipeline.Filter.
func (f *Filter) Table(name change.TableName) bool { return f.captures(name) }

// HasColumnRules reports whether there are column rules. Without any, the stream need not track renames.
func (f *Filter) HasColumnRules() bool { return len(f.include)+len(f.exclude)+len(f.masks) > 0 }

// Column implements pipeline.Filter.
func (f *Filter) Column(table change.TableName, column string, inKey bool) bool {
	name := table.String() + "." + column
	included := len(f.include) == 0 || inKey || firstMatch(f.include, name) != nil
	return included && !f.excludes(name)
}

func (f *Filter) excludes(name string) bool {
	return firstMatch(f.exclude, name) != nil && firstMatch(f.spare, name) == nil
}

// Mask implements pipeline.Filter.
func (f *Filter) Mask(table change.TableName, column string) *pipeline.Mask {
	if rule := firstMatch(f.masks, table.String()+"."+column); rule != nil {
		return rule.mask
	}
	return nil
}

func firstMatch(rules []columnRule, name string) *columnRule {
	for i := range rules {
		if rules[i].pattern.Match(name) {
			return &rules[i]
		}
	}
	return nil
}

// CheckColumnRules fails for each rule that matches no column on the server. Otherwise a typo in a
// rule would leak data that was meant to stay private. A rule also counts if it matches a name that
// one of the checkpoints knows, because rules follow renames. The checkpoints may be nil.
func (f *Filter) CheckColumnRules(ctx context.Context, src *source.Source, checkpoints []*change.Checkpoint) error {
	if src.Server == nil {
		return nil
	}
	// Listing all columns of a large server is slow, and so is reading ahead, so both are tried last.
	everywhere := func(visit func(change.TableName, string)) error {
		return cmp.Or(src.Server.Columns(visit), f.columnsAhead(ctx, src, checkpoints, visit))
	}
	var err error
	for _, onServer := range []func(func(change.TableName, string)) error{src.Server.CapturedColumns, src.Server.Columns, everywhere} {
		err = f.checkAgainst(func(visit func(change.TableName, string)) error {
			for _, checkpoint := range checkpoints {
				if checkpoint != nil {
					pipeline.NewCatalog(src.Describe(), checkpoint.Definitions).Columns(visit)
				}
			}
			return onServer(visit)
		})
		if _, unmatched := errors.AsType[*problem.ConfigError](err); !unmatched {
			break
		}
	}
	if err != nil {
		return err
	}
	return f.checkPendingRenames(ctx, src, checkpoints)
}

func (f *Filter) checkAgainst(eachColumn func(visit func(change.TableName, string)) error) error {
	unmatched := slices.Concat(f.include, f.exclude, f.spare, f.masks)
	if len(unmatched) == 0 {
		return nil
	}
	err := eachColumn(func(table change.TableName, column string) {
		if source.IsSystemDatabase(table.Database) && !f.Table(table) {
			return // system databases have columns such as password, user and name on every server
		}
		unmatched = slices.DeleteFunc(unmatched, func(rule columnRule) bool { return rule.pattern.Match(table.String() + "." + column) })
	})
	if err != nil {
		return err
	}
	var problems problem.List
	for _, rule := range unmatched {
		problems.Add(rule.key, fmt.Errorf("%q matches no column that the source user can see; correct it or remove it", rule.text))
	}
	return problems.Err()
}
