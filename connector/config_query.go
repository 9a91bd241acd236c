package connector

import (
	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/sinks"
)

func sendsQueries(sink sinks.Config) bool { return sinks.ExtrasOf(sink).QueryBytes > 0 }

// validateQueries rejects include_query where a statement's text would silently reveal what the
// column rules or row filters hide.
func (c Config) validateQueries(problems *problem.List) {
	var rules string
	switch s := &c.Source; {
	case len(s.MaskColumns) > 0:
		rules = "source.mask_columns"
	case len(s.ExcludeColumns) > 0:
		rules = "source.exclude_columns"
	case len(s.IncludeColumns) > 0:
		rules = "source.include_columns"
	case len(s.Filters) > 0:
		rules = "source.filters"
	default:
		return
	}
	for i, sink := range c.Sinks {
		consent, ok := sink.(interface{ AllowsUnmaskedQuery() bool })
		if sendsQueries(sink) && (!ok || !consent.AllowsUnmaskedQuery()) {
			problems.Addf(problem.Item("sinks", i)+".include_query", "the text of a statement shows the values that %s "+
				"hides: remove include_query, or set allow_unmasked_query: true if this sink's readers may see them", rules)
		}
	}
}
