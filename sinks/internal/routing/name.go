package routing

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"unicode/utf16"
)

const (
	// MaxName is the length of the longest topic name that Kafka accepts.
	MaxName = 249
	// hashBytes keeps the chance of any clash among 10,000 tables under 1 in 20,000,
	// even if escaping leaves nothing else of their names.
	hashBytes = 5
)

// Naming is what all of a sink's templates share.
type Naming struct {
	// Stream and Shard are what {name} and {shard} stand for. Shard may be empty.
	Stream, Shard string
	Style         Style
	// No table gets a Reserved topic, or one that collides with it, unless its template
	// names that topic literally.
	Reserved []string

	rewrites     []rewrite
	rewriteSteps int
}

// Style says how the names of databases and tables go into a topic's.
type Style uint8

// Values of Style.
const (
	Distinct Style = iota // see Escape
	Plain                 // Debezium's: an underscore for what Kafka forbids
	Canal                 // Plain in lower case, and an underscore for every dot
)

func (s Style) escape(text string) string {
	switch s {
	case Distinct:
		return Escape(text)
	case Canal:
		text = strings.ToLower(text)
	}
	var escaped strings.Builder
	for _, r := range text {
		if legal(r) {
			escaped.WriteRune(r)
		} else {
			escaped.WriteString("__"[:utf16.RuneLen(r)]) // one for each of Java's chars
		}
	}
	return escaped.String()
}

// escapeValue keeps the dots of a value such as order.created.
func (s Style) escapeValue(text string) string {
	text = cmp.Or(text, "_")
	if s == Distinct {
		return escapeKeepingDots(text)
	}
	return s.escape(text)
}

// Alternative returns the substitute name for a topic whose name cannot be used: as
// much of the name as fits, plus a hash of the whole name.
func Alternative(topic string) string {
	hash := suffix(topic)
	return topic[:min(len(topic), MaxName-len(hash))] + hash
}

// Collide reports whether two topic names collide in Kafka, which treats '.' and '_' as equivalent.
func Collide(a, b string) bool {
	return strings.ReplaceAll(a, ".", "_") == strings.ReplaceAll(b, ".", "_")
}

// Escape makes text one dotless part of a topic name. Dots and the characters
// that Kafka forbids become underscores, and then a hash of text follows.
func Escape(text string) string {
	return escape(text, func(r rune) bool { return r != '.' && legal(r) })
}

func escapeKeepingDots(text string) string { return escape(text, legal) }

func escape(text string, keep func(rune) bool) string {
	escaped := strings.Map(func(r rune) rune {
		if keep(r) {
			return r
		}
		return '_'
	}, text)
	if escaped == text {
		return text
	}
	return escaped + suffix(text)
}

func suffix(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "-" + hex.EncodeToString(sum[:hashBytes])
}

func legal(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '.' || r == '_' || r == '-'
}

// CheckName returns why Kafka would refuse a topic name, or nil.
func CheckName(topic string) error {
	for _, r := range topic {
		if !legal(r) {
			return fmt.Errorf("a topic name cannot contain %q: use letters, digits, dots, underscores and hyphens", r)
		}
	}
	if topic == "" || topic == "." || topic == ".." || len(topic) > MaxName {
		return fmt.Errorf("a topic name must have 1 to %d characters and cannot be \".\" or \"..\"", MaxName)
	}
	return nil
}
