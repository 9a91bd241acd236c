package kafka

import (
	"context"
	"errors"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/internal/routing"
)

// Replayer sends stored records to a sink's topics, beside the stream if that is
// running. It fences nobody and neither reads nor moves the checkpoint, so records
// that are replayed twice arrive twice. It is for one goroutine.
type Replayer struct {
	sink     *sink
	producer *producer
	topics   map[change.TableName]string
}

// NewReplayer returns a Replayer that has not connected yet. Of env it uses
// Stream and Log.
func (c *Config) NewReplayer(env sinks.Env) (*Replayer, error) {
	sink, err := newSink(c, env)
	if err != nil {
		return nil, err
	}
	return &Replayer{sink: sink, topics: map[change.TableName]string{}}, nil
}

// Send returns nil when Kafka has all the records. It makes one attempt, and after
// an error some of them may have arrived. Records without a Route, as those of a
// file sink are, are routed by Table and Key.
func (r *Replayer) Send(ctx context.Context, records []change.Record) error {
	routed := r.route(records)
	err := r.try(ctx, routed)
	if errors.Is(err, errTopicChanged) { // found before anything was written
		err = r.try(ctx, routed)
	}
	return err
}

func (r *Replayer) try(ctx context.Context, records []change.Record) error {
	if r.producer == nil {
		p, err := r.sink.newProducer()
		if err != nil {
			return err
		}
		r.producer = p
	}
	p := r.producer
	err := p.watch(ctx, func() error {
		if err := p.resolve(records); err != nil {
			return err
		}
		if err := p.screen(records); err != nil {
			return err
		}
		_, err := p.produce(records, "")
		return err
	})
	if err != nil {
		r.Close()
	}
	return err
}

func (r *Replayer) route(records []change.Record) []change.Record {
	routed := make([]change.Record, 0, len(records))
	for _, record := range records {
		switch {
		case record.Op == change.Begin || record.Op == change.Commit:
		case record.Route.Topic != "":
			routed = append(routed, record)
		case record.Op == change.DDL:
			for _, record.Route = range r.sink.ddlRoutes(record.Table) {
				routed = append(routed, record)
			}
		default:
			if r.topics[record.Table] == "" {
				r.topics[record.Table] = r.sink.template.Topic(record.Table)
			}
			record.Route = change.Route{Topic: r.topics[record.Table], Hash: routing.Hash(record.Key)}
			routed = append(routed, record)
		}
	}
	return routed
}

// Close lets go of the connections.
func (r *Replayer) Close() {
	if r.producer != nil {
		r.producer.close()
		r.producer = nil
	}
}
