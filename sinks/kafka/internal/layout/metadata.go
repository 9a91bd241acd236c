package layout

import (
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/routing"
)

// Formats are the encoders of one decode worker.
type Formats struct {
	// Messages encodes rows, DDL and snapshot markers.
	Messages change.Encoder
	// Transactions and Heartbeats are nil unless the Layout has a topic for them.
	Transactions, Heartbeats change.Encoder
}

// IsMetadata reports whether topic is the transaction topic or the heartbeat topic.
func (l *Layout) IsMetadata(topic string) bool {
	return topic == l.TransactionTopic || topic == l.HeartbeatTopic
}

// encodeMetadata routes the events that are neither rows nor DDL.
func (c *encoder) encodeMetadata(e *change.Event, out *change.Buffer) error {
	first := len(out.Records)
	var err error
	switch {
	case e.Numbering != nil:
		err = c.transactions.Encode(e, out)
		for i := first; i < len(out.Records); i++ {
			out.Records[i].Route = change.Route{Topic: c.layout.TransactionTopic, Hash: routing.Hash(out.Records[i].Key)}
		}
	case e.Op == change.Heartbeat:
		err = c.heartbeats.Encode(e, out)
		setRoutes(out.Records[first:], change.Route{Topic: c.layout.HeartbeatTopic})
	case e.Table != nil && c.layout.Operations[e.Op]:
		// An outbox table has no plan, and so gets no markers. The same goes for a table that
		// cannot be routed.
		if plan := c.tables.Get(e.Table).plan; plan != nil {
			marker := *e
			marker.Table = plan.Table
			err = c.format.Encode(&marker, out)
			setRoutes(out.Records[first:], c.layout.Router.AmongRows(e.Table.TableName))
		}
	}
	return err
}

func setRoutes(records []change.Record, route change.Route) {
	for i := range records {
		records[i].Route = route
	}
}

// counting includes outbox events in their transaction's message count. No format numbers them.
func counting(events change.Encoder) encoderFunc {
	return func(e *change.Event, out *change.Buffer) error {
		first := len(out.Records)
		err := events.Encode(e, out)
		if e.Numbering != nil && len(out.Records) > first {
			e.Numbering.Number(e.Table.TableName, e.Seq)
		}
		return err
	}
}
