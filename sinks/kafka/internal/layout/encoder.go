package layout

import (
	"fmt"
	"log/slog"
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
	"github.com/millrace-cdc/millrace/sinks/internal/outbox"
)

// Limit returns the largest RecordSize that fits the topic of a route.
type Limit func(e *change.Event, route string) (int, error)

// encoder gives the records of a format their routes.
type encoder struct {
	layout *Layout
	format change.Encoder
	limit  Limit
	log    *slog.Logger
	tables format.Cache[encoderFunc]
}

// encoderFunc is a function that is a change.Encoder.
type encoderFunc func(*change.Event, *change.Buffer) error

func (f encoderFunc) Encode(e *change.Event, out *change.Buffer) error { return f(e, out) }

// NewEncoder returns an encoder that routes the records of messages. Given a limit,
// it omits columns from rows that exceed it, and logs that.
func (l *Layout) NewEncoder(messages change.Encoder, limit Limit, log *slog.Logger) change.Encoder {
	c := &encoder{layout: l, format: messages, limit: limit, log: log}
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
	case !c.layout.Operations[e.Op]:
		return nil
	case e.Op == change.DDL:
		return c.encodeDDL(e, out)
	}
	return c.tables.Get(e.Table).Encode(e, out)
}

func (c *encoder) forTable(table *change.Table) (encoderFunc, error) {
	if c.layout.OutboxTables.Has(table.TableName) {
		events, err := outbox.NewEncoder(&c.layout.Outbox, table, c.format)
		if err != nil {
			return nil, err
		}
		return events.Encode, nil
	}
	if c.layout.Tombstones {
		if err := c.layout.Router.CheckKeys(table.TableName); err != nil {
			return nil, fmt.Errorf("tombstones for table %s: %w", table, err)
		}
	}
	plan, err := c.layout.Router.Plan(table)
	if err != nil {
		return nil, err
	}
	rows := c.format
	if c.limit != nil {
		rows = encoderFunc(func(e *change.Event, out *change.Buffer) error { return c.encodeToFit(e, plan.Topic, out) })
	}
	return func(e *change.Event, out *change.Buffer) error { return plan.Encode(e, out, rows) }, nil
}

func (c *encoder) encodeDDL(e *change.Event, out *change.Buffer) (err error) {
	var tables []change.TableName
	for _, changed := range e.Statement.Changes {
		tables = append(tables, changed.Name)
	}
	routes := c.layout.DDLRoutes(e.Statement.Target, tables...)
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
			message.Route = c.layout.Router.AmongRows(message.Table)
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
		if c.layout.OutboxTables.Has(changed.Name) {
			continue
		}
		if changed.New != nil {
			plan, err := c.layout.Router.Plan(changed.New)
			if err != nil {
				return nil, err
			}
			changed.New = plan.Table
		}
		statement.Changes = append(statement.Changes, changed)
	}
	return &event, nil
}

// CheckTable returns the error that encoding a row of the table would end in.
func (l *Layout) CheckTable(table *change.Table) error {
	_, err := (&encoder{layout: l}).forTable(table)
	return err
}
