package txn

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/layout"
)

// screen finds the records that Kafka is sure to refuse, before any is sent. The
// *sinks.RefusedError lists the first such record, and all others that are to be
// handled the same way.
func (c *catalog) screen(records []change.Record) error {
	var refused *sinks.RefusedError
	var t *topic
	var route string
	var table change.TableName
	for i := range records {
		r := &records[i]
		if t == nil || r.Route.Topic != route {
			route, t = r.Route.Topic, c.topics[r.Route.Topic]
		}
		if t != nil && t.compacted && r.Op.IsRow() && r.Table != table {
			table = r.Table
			if err := c.checkCompaction(t, table); err != nil {
				return err
			}
		}
		oversize, objection := c.options.objection(t, r)
		if objection == nil {
			continue
		}
		if t != nil {
			t.checked = time.Time{} // so that the next attempt sees a raised limit
		}
		if this := c.options.refuse(records, i, oversize, objection); refused == nil {
			refused = this
		} else if *this.Miss == *refused.Miss {
			refused.Records = append(refused.Records, i)
		}
	}
	if refused == nil {
		return nil
	}
	return refused
}

// checkCompaction fails if compaction could confuse another table's rows with this table's.
func (c *catalog) checkCompaction(t *topic, table change.TableName) error {
	if c.distinct[table] {
		return nil
	}
	if err := c.options.Topics.Layout.Router.CheckKeys(table); err != nil && !c.options.Topics.Layout.OutboxTables.Has(table) {
		return broker.Reject(fmt.Errorf("topic %s is compacted: %w", t.name, err))
	}
	c.distinct[table] = true
	return nil
}

func (o *Options) objection(t *topic, r *change.Record) (oversize bool, err error) {
	switch size := layout.RecordSize(r); {
	case size > int(o.Topics.MaxRecordSize):
		return true, fmt.Errorf("max_record_size is %v: raise it and restart, or set on_oversize", o.Topics.MaxRecordSize)
	case size+layout.Framing > o.Topics.RequestRoom:
		return true, fmt.Errorf("max_request_size is %d bytes: raise it if the brokers accept more, or set on_oversize", o.Brokers.MaxRequestSize)
	case t == nil:
		return false, fmt.Errorf("topic %s does not exist and create_topics is off: create it", r.Route.Topic)
	case size+layout.Framing > t.limit:
		return true, fmt.Errorf("topic %s has %s=%d: raise that to at least %d, or set on_oversize", t.name, broker.MaxMessageBytes, t.limit, size+layout.Framing)
	case t.compacted && r.Key == nil && r.Op == change.DDL:
		return false, fmt.Errorf("topic %s is compacted and DDL messages have no key: set its %s to delete, or change ddl", t.name, broker.CleanupPolicy)
	case t.compacted && r.Key == nil:
		return false, fmt.Errorf("topic %s is compacted and the table has no key: set the topic's %s to delete", t.name, broker.CleanupPolicy)
	}
	return false, nil
}

// refuse describes records[i] without showing any of its values.
func (o *Options) refuse(records []change.Record, i int, oversize bool, why error) *sinks.RefusedError {
	r, miss := &records[i], o.MissRefused
	if oversize {
		miss = o.MissOversize
	}
	var at string
	switch {
	case r.Op == change.Read:
		at = " in a snapshot"
	case r.Tx != nil:
		at = " at " + r.Tx.Position.String()
	}
	subject := "table " + r.Table.String()
	if r.Table.Database == "" {
		subject = "topic " + r.Route.Topic
	}
	return &sinks.RefusedError{
		Records: []int{i}, Miss: &miss,
		Err: fmt.Errorf("a record of %d bytes for %s%s is refused: %w", layout.RecordSize(r), subject, at, why),
	}
}

// RefusedTopic returns the topic whose records a broker rejected because of their
// content or size, or "". Any other error, even an authorization error, counts as an
// outage.
func RefusedTopic(err error) string {
	failure, ok := errors.AsType[*produceError](err)
	if ok && (tooLarge(err) || errors.Is(err, kerr.InvalidRecord) || errors.Is(err, kerr.InvalidTimestamp) || errors.Is(err, kerr.PolicyViolation)) {
		return failure.topic
	}
	return ""
}

func tooLarge(err error) bool {
	return errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge)
}

// refusedByBroker describes the failure of records[i], which was sent alone, if it is a refusal.
func (o *Options) refusedByBroker(records []change.Record, i int, err error) error {
	switch {
	case RefusedTopic(err) == "":
		return err
	case tooLarge(err):
		return o.refuse(records, i, true, fmt.Errorf("raise the topic's %s and segment.bytes, or set on_oversize: %w", broker.MaxMessageBytes, err))
	}
	return o.refuse(records, i, false, err)
}
