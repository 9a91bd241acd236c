package avro

import (
	"fmt"
	"strings"
	"unicode/utf16"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format/connect"
)

// UnicodeName names a column's field as Debezium's adjustment mode "avro_unicode" does:
// every character except ASCII letters and non-leading digits becomes _u and a hex
// code. That includes _ itself.
func UnicodeName(column string) string {
	var name strings.Builder
	for i, unit := range utf16.Encode([]rune(column)) {
		switch {
		case 'a' <= unit && unit <= 'z', 'A' <= unit && unit <= 'Z', i > 0 && '0' <= unit && unit <= '9':
			name.WriteByte(byte(unit))
		case unit <= 0xFF: // Debezium pads only these, and always with two zeros
			fmt.Fprintf(&name, "_u00%x", unit)
		default:
			fmt.Fprintf(&name, "_u%x", unit)
		}
	}
	return name.String()
}

// Vet is a connect.Converter that fails where Converter would, but returns no Writer.
func Vet(table change.TableName, _ connect.Part, schema *connect.Schema) (connect.Writer, error) {
	if _, err := schemaOf(schema); err != nil {
		return nil, fmt.Errorf("%s: %w", table, err)
	}
	return nil, nil
}
