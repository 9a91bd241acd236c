package cli

import (
	"encoding/json"
	"io"
	"strings"

	"github.com/millrace-cdc/millrace/cmd/millrace/internal/report"
)

func printJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// printableLines is report.Printable for text that has our own line breaks and indentation.
func printableLines(text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	for i, line := range lines {
		unindented := strings.TrimLeft(line, "\t")
		lines[i] = line[:len(line)-len(unindented)] + report.Printable(unindented)
	}
	return strings.Join(lines, "\n")
}
