package connector

import (
	"strings"

	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/pipeline"
)

// MaskConfig replaces the values of some columns before any key, message or dump is built from
// them. NULL stays NULL.
type MaskConfig struct {
	// Columns match database.table.column.
	Columns []string `yaml:"columns"`
	// With is "fixed" for Value, "hash" for the hex HMAC-SHA256 under Secret, or
	// "null", which is the default.
	With   string `yaml:"with" enum:"null,fixed,hash"`
	Value  string `yaml:"value"`
	Secret string `yaml:"secret"`
}

// minMaskSecret keeps the secret from being easier to guess than the values.
const minMaskSecret = 16

func (m MaskConfig) mask() *pipeline.Mask {
	switch m.With {
	case "fixed":
		return &pipeline.Mask{Text: &m.Value}
	case "hash":
		return &pipeline.Mask{HashKey: []byte(m.Secret)}
	}
	return &pipeline.Mask{}
}

func (m MaskConfig) validate(key string, problems *problem.List) {
	if len(m.Columns) == 0 {
		problems.Addf(key+".columns", "is missing: list database.table.column patterns")
	}
	validateColumnPatterns(key+".columns", m.Columns, problems)
	switch {
	case m.With != "" && m.With != "null" && m.With != "fixed" && m.With != "hash":
		problems.Addf(key+".with", "must be null, fixed or hash")
	case m.With == "hash" && len(m.Secret) < minMaskSecret:
		problems.Addf(key+".secret", "must have at least %d characters: with a weak secret, "+
			"anyone could hash guessed values", minMaskSecret)
	case m.With != "hash" && m.Secret != "":
		problems.Addf(key+".secret", "is only for `with: hash`")
	case m.With != "fixed" && m.Value != "":
		problems.Addf(key+".value", "is only for `with: fixed`")
	}
}

func validateColumnPatterns(key string, patterns []string, problems *problem.List) {
	validatePatterns(key, patterns, problems)
	for i, pattern := range patterns {
		if strings.Count(pattern, ".") == 1 && !strings.ContainsAny(pattern, "*/") {
			problems.Addf(problem.Item(key, i), "%q can match no column: write database.table.column, or *.%s", pattern, pattern)
		}
	}
}
