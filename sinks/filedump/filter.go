package filedump

import (
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/direct"
	"github.com/millrace-cdc/millrace/sinks/internal/setting"
)

// filter is the chain that an event must pass: tables, then operations.
type filter struct {
	all              bool // all tables pass
	include, exclude change.Patterns
	operations       setting.Operations
}

func newFilter(c *Config, problems *setting.Problems) *filter {
	include, err := change.ParsePatterns(c.Tables...)
	problems.Check("tables", err)
	exclude, err := change.ParsePatterns(c.ExcludeTables...)
	problems.Check("exclude_tables", err)
	return &filter{all: len(c.Tables) == 0, include: include, exclude: exclude, operations: problems.Operations(c.Operations)}
}

func (f *filter) passesTable(name change.TableName) bool {
	text := dotted(name)
	return (f.all || f.include.Match(text)) && !f.exclude.Match(text)
}

// dotted returns database.table. A database alone ends in a dot, so that database.* matches it.
func dotted(name change.TableName) string { return name.Database + "." + name.Name }

// maxVerdicts bounds the memory of a stream that keeps making new tables.
const maxVerdicts = 1 << 16

// remember caches the results of test, so that its regular expressions run once for
// each name. The result is not safe for concurrent use.
func remember(test func(change.TableName) bool) func(change.TableName) bool {
	verdicts := map[change.TableName]bool{}
	return func(name change.TableName) bool {
		verdict, known := verdicts[name]
		if !known {
			if len(verdicts) == maxVerdicts {
				clear(verdicts)
			}
			verdict = test(name)
			verdicts[name] = verdict
		}
		return verdict
	}
}

// encoder applies the filter before the format's encoder.
type encoder struct {
	format      change.Encoder
	operations  *setting.Operations
	passesTable func(change.TableName) bool
}

func (c *encoder) Encode(e *change.Event, out *change.Buffer) error {
	if e.Op == change.Begin || e.Op == change.Commit {
		out.Add(e, nil, nil)
		return nil
	}
	if !c.touchesTable(e) || !c.operations[e.Op] {
		return nil
	}
	return c.format.Encode(e, out)
}

// EncodeDirect implements direct.Encoder, if the format does.
func (c *encoder) EncodeDirect(e *change.Event, row direct.Row, out *change.Buffer) bool {
	return !c.touchesTable(e) || !c.operations[e.Op] || c.format.(direct.Encoder).EncodeDirect(e, row, out)
}

// touchesTable passes a statement if any of its tables passes, by either name.
func (c *encoder) touchesTable(e *change.Event) bool {
	if e.Statement != nil {
		for _, table := range e.Statement.Changes {
			if c.passesTable(table.Name) || table.Old != nil && c.passesTable(table.Old.TableName) {
				return true
			}
		}
	}
	return c.passesTable(e.TableName())
}
