// Package routing decides which topic and partition a record belongs to.
package routing

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

const (
	// MaxName is the length of the longest topic name that Kafka takes.
	MaxName = 249
	// hashBytes keeps the chance of any clash among 10,000 tables under 1 in 20,000,
	// even if escaping leaves nothing else of their names.
	hashBytes = 5

	stream   = "{name}"
	database = "{database}"
	table    = "{table}"
)

var placeholder = regexp.MustCompile(`\{[^{}]*\}`)

// Template turns table names into topic names. Two tables get the same topic
// only if they differ in nothing that the template mentions.
//
// A name depends on its table alone, never on which others exist, so it is the
// same on every machine and in every run.
type Template struct {
	// The name is literals[0], fields[0], literals[1] and so on.
	literals, fields []string
	reserved         []string
}

// ParseTemplate reads a text with the placeholders {name}, {database} and {table}.
// No table will get a topic that is, or collides with, a reserved one.
func ParseTemplate(text, streamName string, reserved ...string) (*Template, error) {
	text = strings.TrimSpace(text)
	t := &Template{literals: []string{""}, reserved: reserved}
	if err := CheckName(placeholder.ReplaceAllString(text, "x")); err != nil {
		return nil, err
	}
	literals := placeholder.Split(text, -1)
	for i, field := range placeholder.FindAllString(text, -1) {
		last := &t.literals[len(t.literals)-1]
		*last += literals[i]
		switch folded := strings.ToLower(strings.ReplaceAll(field, " ", "")); folded {
		case stream:
			*last += escapeKeepingDots(streamName)
		case database, table:
			if len(t.fields) > 0 && *last == "" {
				return nil, errors.New("put a dot between {database} and {table}, or different tables would share a topic")
			}
			t.fields, t.literals = append(t.fields, folded), append(t.literals, "")
		default:
			return nil, fmt.Errorf("unknown placeholder %.40s: use %s, %s or %s", field, stream, database, table)
		}
	}
	t.literals[len(t.literals)-1] += literals[len(literals)-1]
	return t, nil
}

// HasDatabase reports whether tables of different databases get different topics.
func (t *Template) HasDatabase() bool { return slices.Contains(t.fields, database) }

// HasTable reports whether tables of different names get different topics.
func (t *Template) HasTable() bool { return slices.Contains(t.fields, table) }

// Fixed reports whether all tables get one topic.
func (t *Template) Fixed() bool { return len(t.fields) == 0 }

// Topic returns the topic of a table.
func (t *Template) Topic(name change.TableName) string {
	topic := t.literals[0]
	for i, field := range t.fields {
		text, separator := name.Name, t.literals[i+1]
		if field == database {
			text = name.Database
		}
		part := Escape(text)
		// The first separator must be where this field ends, or a_b.c and a.b_c
		// would both be a_b_c under {database}_{table}.
		if i+1 < len(t.fields) && part == text && strings.Index(part+separator, separator) < len(part) {
			part += suffix(text)
		}
		topic += part + separator
	}
	taken := !t.Fixed() && slices.ContainsFunc(t.reserved, func(other string) bool { return Collide(topic, other) })
	if taken || len(topic) > MaxName {
		return Alternative(topic)
	}
	return topic
}

// Alternative returns the name to use for a topic that cannot have its own: as
// much of it as fits, and a hash of all of it.
func Alternative(topic string) string {
	hash := suffix(topic)
	return topic[:min(len(topic), MaxName-len(hash))] + hash
}

// Collide reports whether Kafka refuses to hold both topics. It does not tell
// dots from underscores.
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
			return fmt.Errorf("a topic name cannot hold %q: use letters, digits, dots, underscores and hyphens", r)
		}
	}
	if topic == "" || topic == "." || topic == ".." || len(topic) > MaxName {
		return fmt.Errorf("a topic name has 1 to %d characters and is not . or ..: choose another", MaxName)
	}
	return nil
}
