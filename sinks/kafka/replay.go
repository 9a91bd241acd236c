package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
	"github.com/millrace-cdc/millrace/sinks/internal/routing"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/layout"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/txn"
)

// Replayer sends stored records to a sink's topics, even while the stream is running.
// It fences no producer and does not touch the checkpoint, so records that are replayed
// twice arrive twice. It is not safe for concurrent use.
//
// Deprecated: Exported only for Millrace's own packages.
type Replayer struct {
	sink      *sink
	publisher *txn.Publisher
	tables    map[change.TableName]func(key []byte) change.Route
}

// NewReplayer returns a Replayer that has not connected yet. It uses only Stream and Log of env.
//
// Deprecated: Exported only for Millrace's own packages.
func (c *Config) NewReplayer(env sinks.Env) (*Replayer, error) {
	sink, err := newSink(c, env)
	if err != nil {
		return nil, err
	}
	return &Replayer{sink: sink, tables: map[change.TableName]func([]byte) change.Route{}}, nil
}

// Send returns nil once Kafka has stored all the records. It makes one attempt, and
// after an error some of them may have arrived. Records without a Route, such as a file
// sink's, are filtered and routed by Op, Table and Key. Send fails if routing needs
// more than that.
func (r *Replayer) Send(ctx context.Context, records []change.Record) error {
	routed, err := r.route(records)
	if err != nil {
		return err
	}
	err = r.try(ctx, routed)
	if errors.Is(err, txn.ErrTopicChanged) { // found before anything was written
		err = r.try(ctx, routed)
	}
	return err
}

func (r *Replayer) try(ctx context.Context, records []change.Record) error {
	if r.publisher == nil {
		publisher, err := r.sink.txn.NewPublisher()
		if err != nil {
			return err
		}
		r.publisher = publisher
	}
	err := r.publisher.Publish(ctx, records)
	if err != nil {
		r.Close()
	}
	return err
}

func (r *Replayer) route(records []change.Record) ([]change.Record, error) {
	routed := make([]change.Record, 0, len(records))
	for _, record := range records {
		switch {
		case record.IsBoundary():
		case record.Route.Topic != "" && record.Route.Topic != format.AmongRows:
			routed = append(routed, record)
		case !r.sink.layout.Operations[record.Op]:
		case record.Op == change.DDL:
			for _, record.Route = range r.ddlRoutes(&record) {
				routed = append(routed, record)
			}
		case !record.Op.IsRow(): // a snapshot's marker
			record.Route = r.sink.layout.Router.AmongRows(record.Table)
			routed = append(routed, record)
		default:
			place, err := r.placer(record.Table)
			if err != nil {
				return nil, fmt.Errorf("cannot replay table %s: %w. Use millrace snapshot to send its rows again", record.Table, err)
			}
			record.Route = place(record.Key)
			routed = append(routed, record)
		}
	}
	return routed, nil
}

// ddlRoutes routes a statement by its first table only, because a dump does not list the others.
func (r *Replayer) ddlRoutes(record *change.Record) []change.Route {
	s := r.sink.layout
	if record.Route.Topic == format.AmongRows {
		if s.OutboxTables.Has(record.Table) {
			return nil
		}
		return []change.Route{s.Router.AmongRows(record.Table)}
	}
	routes := s.DDLRoutes(record.Table)
	if len(routes) == 0 && s.DDL == layout.DDLInline && record.Table.Name == "" {
		r.sink.env.Log.Warn("skipping a database-level statement in the replay: "+
			"ddl is inline, and the dump does not list the database's tables",
			"database", record.Table.Database)
	}
	return routes
}

func (r *Replayer) placer(table change.TableName) (place func(key []byte) change.Route, err error) {
	place = r.tables[table]
	if place != nil {
		return place, nil
	}
	if r.sink.layout.OutboxTables.Has(table) {
		return nil, routing.ErrNeedsRow
	}
	place, err = r.sink.layout.Router.ByRecordKey(table)
	r.tables[table] = place
	return place, err
}

// Close closes the connections.
func (r *Replayer) Close() {
	if r.publisher != nil {
		r.publisher.Close()
		r.publisher = nil
	}
}
