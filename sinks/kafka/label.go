package kafka

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/internal/segment"
)

// label identifies the settings that records are encoded with. The fallback stores
// encoded messages, so a later change of those settings does not affect them.
func (s *sink) label() string {
	encoding := s.config.Encoding
	encoding.Avro = sinks.AvroOptions{}  // these options only say how to reach the registry
	options, _ := json.Marshal(encoding) // plain data cannot fail
	return digest(options) + " " + digest([]byte(s.env.ColumnRules))
}

func digest(text []byte) string {
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:4])
}

// outdatedFallback returns a warning if the fallback holds records that were encoded with other
// settings than the current ones.
func (s *sink) outdatedFallback() (warning, fix string) {
	summary, _ := segment.Summarize(s.fallbackDir()) // opening the fallback reports any error
	format, rules, _ := strings.Cut(s.label(), " ")
	var changed []string
	if slices.ContainsFunc(summary.Labels, func(label string) bool { return !strings.HasSuffix(label, rules) }) {
		changed = append(changed, "different masks, column lists or row filters")
	}
	if slices.ContainsFunc(summary.Labels, func(label string) bool { return !strings.HasPrefix(label, format) }) {
		changed = append(changed, "a different format or different format options")
	}
	if changed == nil {
		return "", ""
	}
	return "the fallback holds rows that were encoded with " + strings.Join(changed, " and ") + "; they will be sent unchanged",
		fmt.Sprintf("to re-encode them, stop the stream and move %s aside, but only if the source still has its binlog from %s",
			s.fallbackDir(), describe(summary.Base))
}
