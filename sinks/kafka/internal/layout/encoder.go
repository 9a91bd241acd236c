package layout

import (
	"fmt"
	"log/slog"
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/direct"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
	"github.com/millrace-cdc/millrace/sinks/internal/outbox"
	"github.com/millrace-cdc/millrace/sinks/internal/routing"
)

// Limit returns the largest RecordSize that fits the topic of a route.
type Limit func(e *change.Event, route string) (int, error)

// encoder gives the records of a format their routes.
type encoder struct {
	layout *Layout
	format change.Encoder
	direct direct.Encoder // format, if it supports direct encoding
	limit  Limit
	log    *slog.Logger
	tables format.Cache[tableEncoder]

	transactions, heartbeats change.Encoder
}

type tableEncoder struct {
	encode encoderFunc
	plan   *routing.Plan // nil for an outbox, and if encode always fails
}

// encoderFunc is a function that is a change.Encoder.
type encoderFunc func(*change.Event, *change.Buffer) error

func (f encoderFunc) Encode(e *change.Event, out *change.Buffer) error { return f(e, out) }

// NewEncoder returns an encoder that routes the records of formats. If limit is not
// nil, the encoder omits columns from rows that exceed it, and logs that.
func (l *Layout) NewEncoder(formats Formats, limit Limit, log *slog.Logger) change.Encoder {
	messages := formats.Messages
	c := &encoder{layout: l, format: messages, transactions: formats.Transactions, heartbeats: formats.Heartbeats, limit: limit, log: log}
	c.direct, _ = messages.(direct.Encoder)
	c.tables = format.NewCache(func(table *change.Table) *tableEncoder {
		t, err := c.forTable(table)
		if err != nil {
			t.encode = func(*change.Event, *change.Buffer) error { return err }
		}
		return &t
	})
	return direct.Wrapping(messages, c)
}

// Encode implements change.Encoder.
func (c *encoder) Encode(e *change.Event, out *change.Buffer) error {
	switch {
	case !e.Op.IsRow() && e.Op != change.DDL:
		return c.encodeMetadata(e, out)
	case !c.layout.Operations[e.Op]:
		return nil
	case e.Op == change.DDL:
		return c.encodeDDL(e, out)
	}
	return c.tables.Get(e.Table).encode(e, out)
}

// EncodeDirect implements direct.Encoder. It declines a row whose columns may have to be omitted.
func (c *encoder) EncodeDirect(e *change.Event, row direct.Row, out *change.Buffer) bool {
	if !c.layout.Operations[e.Op] {
		return true
	}
	plan, records, bytes := c.tables.Get(e.Table).plan, len(out.Records), len(out.Bytes)
	if plan == nil || !plan.EncodeDirect(e, row, out, c.direct) {
		return false
	}
	if c.limit != nil && !c.fit(e, plan.Topic, out.Records[records:]) {
		out.Records, out.Bytes = slices.Delete(out.Records, records, len(out.Records)), out.Bytes[:bytes]
		return false
	}
	return true
}

func (c *encoder) forTable(table *change.Table) (tableEncoder, error) {
	if c.layout.OutboxTables.Has(table.TableName) {
		events, err := outbox.NewEncoder(&c.layout.Outbox, table, c.format)
		if err != nil {
			return tableEncoder{}, err
		}
		return tableEncoder{encode: counting(events)}, nil
	}
	if c.layout.Tombstones {
		if err := c.layout.Router.CheckKeys(table.TableName); err != nil {
			return tableEncoder{}, fmt.Errorf("tombstones for table %s: %w", table, err)
		}
	}
	plan, err := c.layout.Router.Plan(table)
	if err != nil {
		return tableEncoder{}, err
	}
	rows := c.format
	if c.limit != nil {
		rows = encoderFunc(func(e *change.Event, out *change.Buffer) error { return c.encodeToFit(e, plan.Topic, out) })
	}
	encode := func(e *change.Event, out *change.Buffer) error { return plan.Encode(e, out, rows) }
	return tableEncoder{encode, plan}, nil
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
		if message.Route.Topic != "" { // the format has routed it with its table's rows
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

// truncation returns a TRUNCATE whose tables are described as in their row events,
// because a format may send it as a row event.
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

// CheckTable returns the error that encoding a row of the table would return.
func (l *Layout) CheckTable(table *change.Table) error {
	_, err := (&encoder{layout: l}).forTable(table)
	return err
}
