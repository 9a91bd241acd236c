package connector

import (
	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/pipeline"
)

// FilterConfig restricts some tables to the rows that meet a condition. An update that moves a row
// into the filter is sent as an insert, and one that moves it out as a delete.
type FilterConfig struct {
	// Tables match database.table.
	Tables []string `yaml:"tables"`
	// Where is SQL, as docs/filters.md describes it.
	Where string `yaml:"where"`
}

func (f FilterConfig) validate(key string, problems *problem.List) {
	if len(f.Tables) == 0 {
		problems.Addf(key+".tables", "is missing: list database.table patterns")
	}
	validatePatterns(key+".tables", f.Tables, problems)
	_, err := pipeline.ParseCondition(key, f.Where)
	problems.Add(key+".where", err)
}
