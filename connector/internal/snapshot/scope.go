package snapshot

import (
	"errors"
	"slices"

	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Scope chooses tables by pattern.
type Scope struct {
	// Tables, if empty, means all outside the system databases.
	Tables  []string `json:"tables,omitempty"`
	Exclude []string `json:"exclude,omitempty"`
}

// Compile returns the test for a table.
func (s Scope) Compile() (func(change.TableName) bool, error) {
	tables, tablesErr := change.ParsePatterns(s.Tables...)
	exclude, excludeErr := change.ParsePatterns(s.Exclude...)
	return func(name change.TableName) bool {
		if len(s.Tables) == 0 {
			return !source.IsSystemDatabase(name.Database) && !exclude.Match(name.String())
		}
		return tables.Match(name.String()) && !exclude.Match(name.String())
	}, errors.Join(tablesErr, excludeErr)
}

func (s Scope) equal(t Scope) bool {
	return slices.Equal(s.Tables, t.Tables) && slices.Equal(s.Exclude, t.Exclude)
}
