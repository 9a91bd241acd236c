package snapshot

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Scope chooses tables by pattern.
type Scope struct {
	// Tables, if empty, means all tables outside the system databases.
	Tables  []string `json:"tables,omitempty"`
	Exclude []string `json:"exclude,omitempty"`
	// Databases, if set, excludes the tables of all other databases.
	Databases []string `json:"databases,omitempty"`
}

// Compile returns a function that reports whether a table is in scope.
func (s Scope) Compile() (func(change.TableName) bool, error) {
	tables, tablesErr := change.ParsePatterns(s.Tables...)
	exclude, excludeErr := change.ParsePatterns(s.Exclude...)
	databases, databasesErr := ParseDatabases(s.Databases...)
	return func(name change.TableName) bool {
		if len(s.Databases) > 0 && !databases.Match(name.Database+".") {
			return false
		}
		if len(s.Tables) == 0 {
			return !source.IsSystemDatabase(name.Database) && !exclude.Match(name.String())
		}
		return tables.Match(name.String()) && !exclude.Match(name.String())
	}, errors.Join(tablesErr, excludeErr, databasesErr)
}

// ParseDatabases reads globs and /regular expressions/ for the name of a database. The
// result matches such a name with a dot after it.
func ParseDatabases(texts ...string) (change.Patterns, error) {
	dotted := make([]string, len(texts))
	for i, text := range texts {
		text = strings.TrimSpace(text)
		switch {
		case len(text) > 1 && text[0] == '/' && text[len(text)-1] == '/':
			if _, err := change.ParsePatterns(text); err != nil {
				return change.Patterns{}, err
			}
			dotted[i] = "/(?:" + text[1:len(text)-1] + `)\./`
		case text == "" || strings.Contains(text, "."):
			return change.Patterns{}, fmt.Errorf("%q is not a database pattern: write shop, shop_* or /regex/, "+
				"with no table", text)
		default:
			dotted[i] = text + "."
		}
	}
	return change.ParsePatterns(dotted...)
}

func (s Scope) equal(t Scope) bool {
	return slices.Equal(s.Tables, t.Tables) && slices.Equal(s.Exclude, t.Exclude) && slices.Equal(s.Databases, t.Databases)
}
