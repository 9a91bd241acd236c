package filedump

import (
	"errors"
	"fmt"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

var operations = map[string]change.Op{
	"insert": change.Insert, "update": change.Update, "delete": change.Delete, "snapshot": change.Read, "ddl": change.DDL,
}

// filter is the chain that an event must pass: tables, then operations.
type filter struct {
	all              bool // tables
	include, exclude change.Patterns
	operations       [256]bool
}

func newFilter(c *Config) (*filter, error) {
	var faults []error
	parse := func(key string, texts []string) change.Patterns {
		patterns, err := change.ParsePatterns(texts...)
		if err != nil {
			faults = append(faults, &sinks.KeyError{Key: key, Err: err})
		}
		return patterns
	}
	f := &filter{all: len(c.Tables) == 0, include: parse("tables", c.Tables), exclude: parse("exclude_tables", c.ExcludeTables)}
	for _, op := range operations {
		f.operations[op] = len(c.Operations) == 0
	}
	for _, name := range c.Operations {
		op, known := operations[strings.ToLower(strings.TrimSpace(name))]
		if f.operations[op] = known; !known {
			err := fmt.Errorf("unknown operation %q: use insert, update, delete, snapshot or ddl", name)
			faults = append(faults, &sinks.KeyError{Key: "operations", Err: err})
		}
	}
	return f, errors.Join(faults...)
}

func (f *filter) passesTable(name change.TableName) bool {
	text := dotted(name)
	return (f.all || f.include.Match(text)) && !f.exclude.Match(text)
}

// dotted ends a database's own name in a dot, so that database.* matches it.
func dotted(name change.TableName) string { return name.Database + "." + name.Name }

// maxVerdicts bounds the memory of a stream that keeps making new tables.
const maxVerdicts = 1 << 16

// remember spares a test of names its regular expressions after the first time.
// The result is for one goroutine.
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

// encoder filters before the format does its work.
type encoder struct {
	format      change.Encoder
	operations  *[256]bool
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
