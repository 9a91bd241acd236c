package kafka

import (
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/routing"
)

// cachedTables bounds an encoder's cache, which DDL would otherwise fill with
// tables that are gone.
const cachedTables = 1 << 15

// encoder gives the records of a format their routes.
type encoder struct {
	*sink
	format change.Encoder
	limits *limits // nil unless columns may be omitted

	topics    map[*change.Table]string
	lastTable *change.Table
	lastTopic string
}

// Encode implements change.Encoder.
func (c *encoder) Encode(e *change.Event, out *change.Buffer) error {
	if e.Op == change.DDL {
		return c.encodeDDL(e, out)
	}
	if e.Table == nil {
		return nil
	}
	records, bytes := len(out.Records), len(out.Bytes)
	if err := c.format.Encode(e, out); err != nil {
		return err
	}
	topic := c.topicOf(e.Table)
	if c.limits != nil {
		if err := c.omitColumns(e, topic, out, records, bytes); err != nil {
			return err
		}
	}
	for i := records; i < len(out.Records); i++ {
		r := &out.Records[i]
		r.Route = change.Route{Topic: topic, Hash: routing.Hash(r.Key)}
	}
	return nil
}

func (c *encoder) topicOf(table *change.Table) string {
	if table != c.lastTable {
		topic, cached := c.topics[table]
		if !cached {
			if len(c.topics) == cachedTables {
				clear(c.topics)
			}
			topic = c.template.Topic(table.TableName)
			c.topics[table] = topic
		}
		c.lastTable, c.lastTopic = table, topic
	}
	return c.lastTopic
}

func (c *encoder) encodeDDL(e *change.Event, out *change.Buffer) error {
	tables := make([]change.TableName, len(e.Statement.Changes))
	for i, changed := range e.Statement.Changes {
		tables[i] = changed.Name
	}
	if len(tables) == 0 {
		tables = append(tables, e.Statement.Target)
	}
	routes := c.ddlRoutes(tables...)
	if len(routes) == 0 {
		return nil
	}
	first := len(out.Records)
	if err := c.format.Encode(e, out); err != nil {
		return err
	}
	messages := slices.Clone(out.Records[first:])
	out.Records = out.Records[:first]
	for _, route := range routes {
		for _, message := range messages {
			message.Route = route
			out.Records = append(out.Records, message)
		}
	}
	return nil
}

// ddlRoutes returns where a statement about the given tables or databases goes.
func (s *sink) ddlRoutes(tables ...change.TableName) []change.Route {
	switch s.DDL {
	case ddlNone:
		return nil
	case ddlTopic:
		return []change.Route{{Topic: s.ddlTopic}}
	}
	var routes []change.Route
	seen := map[string]bool{}
	for _, table := range tables {
		if table.Name == "" && s.template.HasTable() { // a database has no topic
			continue
		}
		if topic := s.template.Topic(table); !seen[topic] {
			seen[topic], routes = true, append(routes, change.Route{Topic: topic, Broadcast: true})
		}
	}
	return routes
}
