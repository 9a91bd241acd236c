package connector

import (
	"github.com/millrace-cdc/millrace/connector/internal/strictyaml"
	"github.com/millrace-cdc/millrace/sinks"
)

// ConfigSchema returns a JSON Schema, ready for encoding/json, of the files that
// [LoadConfig] reads. It covers every sink type that is registered by then.
func ConfigSchema() map[string]any {
	schema := strictyaml.Schema(DefaultConfig(), strictyaml.Options{
		Types: sinks.Types(),
		New:   func(sinkType string) any { return sinks.NewConfig(sinkType) },
	})
	schema["title"] = "Millrace stream"
	return schema
}
