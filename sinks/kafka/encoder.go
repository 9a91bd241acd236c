package kafka

import (
	"fmt"
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
	"github.com/millrace-cdc/millrace/sinks/internal/outbox"
	"github.com/millrace-cdc/millrace/sinks/internal/routing"
)

// encoder gives the records of a format their routes.
type encoder struct {
	*sink
	format change.Encoder
	limits *limits // nil unless columns may be omitted
	tables format.Cache[encoderFunc]
}

// encoderFunc is a function that is a change.Encoder.
type encoderFunc func(*change.Event, *change.Buffer) error

func (f encoderFunc) Encode(e *change.Event, out *change.Buffer) error { return f(e, out) }

func newEncoder(s *sink, limits *limits) *encoder {
	c := &encoder{sink: s, format: s.NewEncoder(s.env), limits: limits}
	c.tables = format.NewCache(func(table *change.Table) *encoderFunc {
		encode, err := c.forTable(table)
		if err != nil {
			encode = func(*change.Event, *change.Buffer) error { return err }
		}
		return &encode
	})
	return c
}

// Encode implements change.Encoder.
func (c *encoder) Encode(e *change.Event, out *change.Buffer) error {
	switch {
	case !c.passes[e.Op]:
		return nil
	case e.Op == change.DDL:
		return c.encodeDDL(e, out)
	}
	return c.tables.Get(e.Table).Encode(e, out)
}

func (c *encoder) forTable(table *change.Table) (encoderFunc, error) {
	if c.outboxTables.Has(table.TableName) {
		events, err := outbox.NewEncoder(&c.outbox, table, c.format)
		if err != nil {
			return nil, err
		}
		return events.Encode, nil
	}
	if c.Tombstones {
		if err := c.router.CheckKeys(table.TableName); err != nil {
			return nil, fmt.Errorf("tombstones for table %s: %w", table, err)
		}
	}
	plan, err := c.router.Plan(table)
	if err != nil {
		return nil, err
	}
	rows := c.format
	if c.limits != nil {
		rows = encoderFunc(func(e *change.Event, out *change.Buffer) error { return c.encodeToFit(e, plan.Topic, out) })
	}
	return func(e *change.Event, out *change.Buffer) error { return plan.Encode(e, out, rows) }, nil
}

func (c *encoder) encodeDDL(e *change.Event, out *change.Buffer) (err error) {
	var tables []change.TableName
	for _, changed := range e.Statement.Changes {
		tables = append(tables, changed.Name)
	}
	routes := c.ddlRoutes(e.Statement.Target, tables...)
	if e.Statement.Kind == change.TruncateTable {
		if e, err = c.truncation(e); err != nil {
			return err
		}
	} else if len(routes) == 0 {
		return nil
	}
	first := len(out.Records)
	if err := c.format.Encode(e, out); err != nil {
		return err
	}
	messages := slices.Clone(out.Records[first:])
	out.Records = out.Records[:first]
	for _, message := range messages {
		if message.Route.Topic != "" { // the format has put it among its table's rows
			message.Route = c.router.AmongRows(message.Table)
			out.Records = append(out.Records, message)
			continue
		}
		for _, message.Route = range routes {
			out.Records = append(out.Records, message)
		}
	}
	return nil
}

// truncation returns a TRUNCATE with its tables as their rows show them, because
// a format may send it as one of those rows.
func (c *encoder) truncation(e *change.Event) (*change.Event, error) {
	event, statement := *e, *e.Statement
	event.Statement, statement.Changes = &statement, nil
	for _, changed := range e.Statement.Changes {
		if c.outboxTables.Has(changed.Name) {
			continue
		}
		if changed.New != nil {
			plan, err := c.router.Plan(changed.New)
			if err != nil {
				return nil, err
			}
			changed.New = plan.Table
		}
		statement.Changes = append(statement.Changes, changed)
	}
	return &event, nil
}

// ddlRoutes returns where a statement goes that names target and changes tables.
func (s *sink) ddlRoutes(target change.TableName, tables ...change.TableName) []change.Route {
	switch {
	case s.DDL == ddlNone:
		return nil
	case s.DDL == ddlTopic:
		return []change.Route{{Topic: s.ddlTemplate.Topic(target), Hash: s.router.DDLHash(target)}}
	case len(tables) == 0 || target.Name == "" && s.router.Partitioner != routing.Java:
		tables = []change.TableName{target}
	}
	var routes []change.Route
	seen := map[string]bool{}
	for _, table := range tables {
		if route, ok := s.router.InlineDDL(table); ok && !seen[route.Topic] && !s.outboxTables.Has(table) {
			seen[route.Topic], routes = true, append(routes, route)
		}
	}
	return routes
}
