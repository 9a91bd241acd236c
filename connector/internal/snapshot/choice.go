package snapshot

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Entry is one entry of snapshot.tables.
type Entry struct {
	Tables []string
	Where  string
}

// A Choice says what the initial snapshot copies. The zero value means everything.
//
// A job stores the patterns, because its set of tables must not change while it runs. It does not
// store the conditions, so that a condition that the server rejects can be corrected.
type Choice struct {
	// Patterns holds the patterns of all entries.
	Patterns   []string
	all        change.Patterns
	conditions []condition
}

type condition struct {
	tables change.Patterns
	where  string
}

// NewChoice compiles the entries.
func NewChoice(entries []Entry) (c Choice, errs error) {
	for _, entry := range entries {
		c.Patterns = append(c.Patterns, entry.Tables...)
		if where := strings.TrimSpace(entry.Where); where != "" {
			tables, err := change.ParsePatterns(entry.Tables...)
			c.conditions, errs = append(c.conditions, condition{tables, where}), errors.Join(errs, err)
		}
	}
	var err error
	c.all, err = change.ParsePatterns(c.Patterns...)
	return c, cmp.Or(errs, err)
}

// Has reports whether a captured table is copied.
func (c Choice) Has(table change.TableName) bool {
	return c.Patterns == nil || c.all.Match(table.String())
}

// Among returns those of the captured tables that are copied.
func (c Choice) Among(captured []change.TableName) []change.TableName {
	return slices.DeleteFunc(slices.Clone(captured), func(name change.TableName) bool { return !c.Has(name) })
}

// where joins the conditions of all entries that match a table.
func (c Choice) where(table change.TableName) (all string) {
	for _, condition := range c.conditions {
		if condition.tables.Match(table.String()) {
			all += And(condition.where)
		}
	}
	return strings.TrimPrefix(all, " AND ")
}

// Try has the server validate the conditions on the given tables.
func (c Choice) Try(conn *mysqlconn.Conn, tables []change.TableName) error {
	for _, table := range tables {
		if where := c.where(table); where != "" {
			if err := TryCondition(conn, table, where); err != nil {
				return err
			}
		}
	}
	return nil
}

// TryCondition has the server validate a condition without reading any row.
func TryCondition(conn *mysqlconn.Conn, table change.TableName, where string) error {
	trial := "SELECT 1 FROM " + mysqlconn.QuoteTable(table) + " WHERE TRUE" + And(where) + " LIMIT 0"
	if err := conn.Patient(func() error { return conn.Exec(trial) }); err != nil {
		return fmt.Errorf("table %s: %w", table, err)
	}
	return nil
}

// conditionOn returns a job's condition on the rows of a table.
func (c *Copier) conditionOn(job *Job, table change.TableName) string {
	if job.Chosen != nil {
		return c.Choice.where(table)
	}
	return job.Where
}
