// Package layout gives each record its topic and partition, as a sink's
// configuration says. It does not talk to Kafka.
package layout

import (
	"maps"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
	"github.com/millrace-cdc/millrace/sinks/internal/outbox"
	"github.com/millrace-cdc/millrace/sinks/internal/routing"
	"github.com/millrace-cdc/millrace/sinks/internal/setting"
)

// The values of Layout.DDL.
const (
	DDLToTopic = "topic"
	DDLInline  = "inline"
	DDLNone    = "none"
)

// Layout says where records go. It is immutable.
type Layout struct {
	Router routing.Router
	// Operations are the operations that the sink sends.
	Operations setting.Operations
	Tombstones bool
	// SendsQuery is true if messages include Event.Query.
	SendsQuery bool

	DDL         string
	DDLTemplate *routing.Template
	DDLTopic    string // "" unless all DDL has one topic

	// TransactionTopic and HeartbeatTopic are "" unless such messages are sent.
	TransactionTopic, HeartbeatTopic string

	HasOutbox    bool
	OutboxTables routing.Tables
	Outbox       outbox.Options
	// FixedTopics are the row and outbox topics whose names are literals in the configuration.
	FixedTopics []string
	// CutsTopic is "" for a sink that writes no cuts.
	CutsTopic string
}

// TopicOf returns the topic of a table's rows, or of DDL for the zero name.
func (l *Layout) TopicOf(table change.TableName) string {
	if table == (change.TableName{}) {
		return l.DDLTemplate.Topic(table)
	}
	return l.Router.Topic(table)
}

// Merging returns what a shared topic requires of a table's messages, or of DDL for the zero name.
func (l *Layout) Merging(table change.TableName) format.Merging {
	if table == (change.TableName{}) {
		return l.DDLTemplate.Merging(table)
	}
	return l.Router.Merging(table)
}

// OnlyDDL reports whether topic holds DDL messages and no rows.
func (l *Layout) OnlyDDL(topic string) bool {
	return topic == l.DDLTopic && !slices.Contains(l.FixedTopics, topic)
}

// MayBeRenamed reports whether topic gets another name if it collides with an existing
// topic. A literal name from the configuration is never changed.
func (l *Layout) MayBeRenamed(topic string) bool {
	return topic != l.DDLTopic && topic != l.CutsTopic && !l.IsMetadata(topic) && !slices.Contains(l.FixedTopics, topic)
}

// DDLRoutes returns the routes of a statement that names target and changes tables.
func (l *Layout) DDLRoutes(target change.TableName, tables ...change.TableName) []change.Route {
	switch {
	case l.DDL == DDLNone:
		return nil
	case l.DDL == DDLToTopic:
		return []change.Route{{Topic: l.DDLTemplate.Topic(target), Hash: l.Router.DDLHash(target)}}
	case len(tables) == 0 || target.Name == "" && l.Router.Partitioner != routing.Java:
		tables = []change.TableName{target}
	}
	var routes []change.Route
	seen := map[string]bool{}
	for _, table := range tables {
		if route, ok := l.Router.InlineDDL(table); ok && !seen[route.Topic] && !l.OutboxTables.Has(table) {
			seen[route.Topic], routes = true, append(routes, route)
		}
	}
	return routes
}

// Templates lists all templates for the names of message topics.
func (l *Layout) Templates() []*routing.Template {
	templates := []*routing.Template{l.Router.Default.Topic}
	for _, rule := range l.Router.Rules {
		if rule.Topic != nil {
			templates = append(templates, rule.Topic)
		}
	}
	if l.DDL == DDLToTopic {
		templates = append(templates, l.DDLTemplate)
	}
	if l.HasOutbox {
		templates = append(templates, l.Outbox.Topic)
	}
	return templates
}

// PrefixOf returns the common prefix of all names that a template produces.
func PrefixOf(t *routing.Template) string {
	a := t.EventTopic(change.TableName{Database: "a", Name: "a"}, "a")
	b := t.EventTopic(change.TableName{Database: "b", Name: "b"}, "b")
	for !strings.HasPrefix(b, a) {
		a = a[:len(a)-1]
	}
	return a
}

// TopicsOf lists, in order, the topics with fixed names and those of the tables.
func (l *Layout) TopicsOf(tables []change.TableName) []string {
	topics := map[string]bool{l.TransactionTopic: true, l.HeartbeatTopic: true, l.CutsTopic: true}
	for _, template := range l.Templates() {
		topics[template.Fixed()] = true
	}
	for _, table := range tables {
		if l.OutboxTables.Has(table) {
			continue
		}
		topics[l.TopicOf(table)] = true
		if l.DDL == DDLToTopic {
			topics[l.DDLTemplate.Topic(table)] = true
		}
	}
	delete(topics, "")
	return slices.Sorted(maps.Keys(topics))
}

// Unused returns the topics that receive nothing while these tables are captured.
func (l *Layout) Unused(topics []string, tables []change.TableName) []string {
	used := map[string]bool{}
	databases := make([]change.TableName, len(tables))
	for i, table := range tables {
		databases[i].Database = table.Database
	}
	for _, topic := range l.TopicsOf(slices.Concat(tables, databases)) {
		used[topic], used[routing.Alternative(topic)] = true, true
	}
	hasEvents := slices.ContainsFunc(tables, l.OutboxTables.Has) // whose rows name their topics
	return slices.DeleteFunc(slices.Clone(topics), func(topic string) bool {
		return used[topic] || hasEvents && strings.HasPrefix(topic, PrefixOf(l.Outbox.Topic))
	})
}
