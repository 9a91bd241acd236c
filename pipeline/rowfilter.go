package pipeline

import (
	"fmt"
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/condition"
)

// A RowFilter is a Filter that also chooses rows.
//
// Deprecated: Exported only for Millrace's own packages.
type RowFilter interface {
	// Conditions returns the conditions that a table's rows must all meet. They see the
	// values before masking, and may read columns that are not captured.
	Conditions(change.TableName) []*Condition
	// SkipsUnchanged reports whether to drop updates that change no value that the sinks receive.
	SkipsUnchanged() bool
}

// A Condition is SQL that chooses rows, as after WHERE. docs/filters.md describes it.
//
// Deprecated: Exported only for Millrace's own packages.
type Condition struct {
	name   string
	parsed *condition.Condition
}

// ParseCondition checks everything that can be checked without a table. Later errors refer to the
// condition by name.
//
// Deprecated: Exported only for Millrace's own packages.
func ParseCondition(name, text string) (*Condition, error) {
	parsed, err := condition.Parse(text)
	if err != nil {
		return nil, err
	}
	return &Condition{name, parsed}, nil
}

// A ConditionError means that a Condition is not valid for a table's definition.
type ConditionError struct {
	// Name is the Condition's name.
	Name  string
	Table change.TableName
	Err   error
}

func (e *ConditionError) Error() string {
	return fmt.Sprintf("%s is not valid for table %s: %v; "+
		"write it for the columns that the table has at the stream's position, or exclude the table", e.Name, e.Table, e.Err)
}

func (e *ConditionError) Unwrap() error { return e.Err }

// filterRows binds a table's conditions. It takes the definition's captured columns, and
// returns them followed by those that only the conditions read.
func (p *projection) filterRows(filter Filter, captured []int) (read []int, err error) {
	rows, chooses := filter.(RowFilter)
	if !chooses {
		return captured, nil
	}
	p.skipsUnchanged, read = rows.SkipsUnchanged(), captured
	conditions, definition := rows.Conditions(p.stored.TableName), p.definition
	for i, column := range definition.Columns {
		reads := func(c *Condition) bool { return c.parsed.Reads(column.Name) }
		isOwn := i != definition.RowEnd && (definition.Internal == nil || !definition.Internal[i])
		if isOwn && slices.ContainsFunc(conditions, reads) && !slices.Contains(captured, i) {
			read, p.wanted, p.read = append(read, i), append(p.wanted, i), append(slices.Clip(p.read), column)
		}
	}
	for _, c := range conditions {
		test, err := c.parsed.Bind(p.read)
		if err != nil {
			return read, &ConditionError{c.name, p.stored.TableName, err}
		}
		p.tests = append(p.tests, test)
	}
	return read, nil
}

// warnOfLostFilter warns if a rename leaves a table without its row filter. Conditions
// are tied to table names.
func (t *tables) warnOfLostFilter(from, to change.TableName, at change.Position) {
	rows, chooses := t.filter.(RowFilter)
	if chooses && from.Name != "" && t.captures(to, nil) && len(rows.Conditions(from)) > 0 && len(rows.Conditions(to)) == 0 {
		t.log.Warn("a table with a row filter was renamed to a name that has no filter; all of its changes are sent from now on",
			"from", from, "to", to, "position", at)
	}
}
