package connector

import "github.com/millrace-cdc/millrace/connector/internal/strictyaml"

// ConfigSchema returns a JSON Schema, ready for encoding/json, of the files that
// [LoadConfig] reads. It covers every sink type that is registered by then.
func ConfigSchema() map[string]any {
	schema := strictyaml.Schema(DefaultConfig(), decodingOptions())
	schema["title"] = "Millrace stream"
	return schema
}
