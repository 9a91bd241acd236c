package admin

import (
	"fmt"

	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

// checkSchedule says what verify.every leaves out.
func checkSchedule(spec *stream.Spec, captured []*change.Table) (found sinks.Findings) {
	if spec.Verify.Every == 0 || captured == nil {
		return nil
	}
	var names []change.TableName
	for _, table := range captured {
		names = append(names, table.TableName)
	}
	found.CheckPatterns("verify.tables", spec.Verify.Patterns, names)
	for _, sink := range spec.Sinks {
		if err := CheckVerifiable(sink, spec.Verify.Repair); err != nil {
			found.Warn("schedule", fmt.Sprintf("sink %s is not verified: %v", sink.Common().Name, err))
		}
	}
	found.Pass("schedule", fmt.Sprintf("the stream verifies itself every %s", spec.Verify.Every))
	return found
}
