// Package routing decides which topic, key and partition a record gets.
package routing

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
)

const (
	stream   = "{name}"
	shard    = "{shard}"
	database = "{database}"
	table    = "{table}"
	route    = "{route}"
)

var placeholder = regexp.MustCompile(`\{[^{}]*\}`)

// Template turns table names into topic names. In the Distinct style and without
// rewrites, two tables get the same topic only if they agree in every name that the
// template uses.
//
// A name depends on its table alone, never on which others exist, so it is the same on
// every machine and in every run.
type Template struct {
	naming Naming
	// The name is literals[0], fields[0], literals[1] and so on.
	literals, fields []string

	hasShard bool
	// ofAnyShard, if set, has the word anyShard in place of the shard's name.
	ofAnyShard *Template
}

const anyShard = "shard"

// Parse reads a text with the placeholders {name}, {shard}, {database} and {table}.
func (n Naming) Parse(text string) (*Template, error) { return n.parse(text, database, table) }

// ParseEvents is Parse with {route} too, which EventTopic fills.
func (n Naming) ParseEvents(text string) (*Template, error) {
	return n.parse(text, database, table, route)
}

func (n Naming) parse(text string, known ...string) (*Template, error) {
	text = strings.TrimSpace(text)
	t := &Template{naming: n, literals: []string{""}}
	if err := CheckName(placeholder.ReplaceAllString(text, "x")); err != nil {
		return nil, err
	}
	literals := placeholder.Split(text, -1)
	for i, field := range placeholder.FindAllString(text, -1) {
		last := &t.literals[len(t.literals)-1]
		*last += literals[i]
		switch folded := strings.ToLower(strings.ReplaceAll(field, " ", "")); {
		case folded == stream:
			*last += escapeKeepingDots(n.Stream)
		case folded == shard && n.Shard == "":
			return nil, fmt.Errorf("%s needs a configuration that has shards", shard)
		case folded == shard:
			*last, t.hasShard = *last+Escape(n.Shard), true
		case !slices.Contains(known, folded):
			return nil, fmt.Errorf("unknown placeholder %.40s: use one of %s, %s, %s", field, stream, shard, strings.Join(known, ", "))
		case len(t.fields) > 0 && *last == "" && n.Style == Distinct:
			return nil, fmt.Errorf("put a dot between %s and %s, or different tables would share a topic", t.fields[len(t.fields)-1], folded)
		default:
			t.fields, t.literals = append(t.fields, folded), append(t.literals, "")
		}
	}
	t.literals[len(t.literals)-1] += literals[len(literals)-1]
	if t.hasShard && n.Shard != anyShard {
		n.Shard = anyShard
		t.ofAnyShard, _ = n.parse(text, known...) // the same text cannot fail
	}
	return t, nil
}

// HasDatabase reports whether the template mentions the table's database.
func (t *Template) HasDatabase() bool { return slices.Contains(t.fields, database) }

// HasTable reports whether the template mentions the table's name.
func (t *Template) HasTable() bool { return slices.Contains(t.fields, table) }

// HasRoute reports whether the template mentions an event's route.
func (t *Template) HasRoute() bool { return slices.Contains(t.fields, route) }

// Fixed returns the topic of all tables, or "" if they have several.
func (t *Template) Fixed() string {
	if len(t.fields) > 0 {
		return ""
	}
	return t.Topic(change.TableName{})
}

// Topic returns the topic of a table.
func (t *Template) Topic(name change.TableName) string { return t.EventTopic(name, "") }

// EventTopic returns the topic of an event in an outbox table. Anyone who can write a
// row controls value. So value never produces a name that begins with an underscore,
// like Kafka's internal topics and other streams' state topics.
func (t *Template) EventTopic(name change.TableName, value string) string {
	topic := t.naming.rewrite(t.expand(name, value), nil)
	if len(topic) > MaxName && t.naming.Style != Distinct {
		topic = topic[:MaxName]
	}
	if CheckName(topic) != nil {
		topic = Alternative(topic)
	}
	reserved := slices.ContainsFunc(t.naming.Reserved, func(other string) bool { return Collide(topic, other) })
	if reserved && len(t.fields) > 0 || t.HasRoute() && topic[0] == '_' {
		return Alternative(topic)
	}
	return topic
}

func (t *Template) expand(name change.TableName, value string) string {
	topic := t.literals[0]
	for i, field := range t.fields {
		text, separator := name.Name, t.literals[i+1]
		if field == database {
			text = name.Database
		}
		part := t.naming.Style.escape(text)
		if field == route {
			text, part = value, t.naming.Style.escapeValue(value)
		}
		// The first separator must be where this field ends, or a_b.c and a.b_c
		// would both be a_b_c under {database}_{table}.
		if t.naming.Style == Distinct && i+1 < len(t.fields) && part == text && strings.Index(part+separator, separator) < len(part) {
			part += suffix(text)
		}
		topic += part + separator
	}
	if t.naming.Style == Canal {
		return strings.ReplaceAll(topic, ".", "_")
	}
	return topic
}

// shows reports which of a table's names are still in its topic name after the
// rewrites, or in a key field that they add.
func (t *Template) shows(name change.TableName) (hasDatabase, hasTable bool) {
	plain := t.expand(name, "")
	var m format.Merging
	topic := t.naming.rewrite(plain, &m)
	holds := func(text string) bool {
		return topic == plain || len(m.KeyFields) > 0 || strings.Contains(topic, t.naming.Style.escape(text))
	}
	return t.HasDatabase() && holds(name.Database), t.HasTable() && holds(name.Name)
}

// overlaps reports whether two templates obviously produce the same topic: they are
// equal, or t is a fixed name that matches other.
func (t *Template) overlaps(other *Template) bool {
	if len(t.fields) > 0 {
		return slices.Equal(t.fields, other.fields) && slices.Equal(t.literals, other.literals)
	}
	quoted := make([]string, len(other.literals))
	for i, literal := range other.literals {
		quoted[i] = regexp.QuoteMeta(literal)
	}
	return t.Fixed() == other.Fixed() || regexp.MustCompile("^"+strings.Join(quoted, "[^.]+")+"$").MatchString(t.literals[0])
}
