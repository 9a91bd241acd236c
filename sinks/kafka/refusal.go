package kafka

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

// framing is at least what Kafka counts on top of recordSize for a lone record.
const framing = 128

// recordSize is what max_record_size limits.
func recordSize(r *change.Record) int {
	const lengths = 8
	size := len(r.Key) + len(r.Value)
	for _, header := range r.Headers {
		size += len(header.Key) + len(header.Value) + lengths
	}
	return size
}

// screen finds the records that Kafka is sure to refuse, before any is sent.
// A *sinks.RefusedError names all that share the first one's fate.
func (p *producer) screen(records []change.Record) error {
	var refused *sinks.RefusedError
	var t *topic
	var route string
	var table change.TableName
	for i := range records {
		r := &records[i]
		if t == nil || r.Route.Topic != route {
			route, t = r.Route.Topic, p.topics[r.Route.Topic]
		}
		if t != nil && t.compacted && r.Op != change.DDL && r.Table != table {
			table = r.Table
			if err := p.checkCompaction(t, table); err != nil {
				return err
			}
		}
		oversize, objection := p.objection(t, r)
		if objection == nil {
			continue
		}
		if t != nil {
			t.checked = time.Time{} // so that the next attempt sees a setting that was raised
		}
		if this := p.refuse(records, i, oversize, objection); refused == nil {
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

// checkCompaction fails if a compacted topic could take another table's row for one of table's.
func (p *producer) checkCompaction(t *topic, table change.TableName) error {
	if p.distinct[table] {
		return nil
	}
	if err := p.router.CheckKeys(table); err != nil && !p.outboxTables.Has(table) {
		return sinks.Fatal(fmt.Errorf("topic %s is compacted: %w", t.name, err))
	}
	p.distinct[table] = true
	return nil
}

func (s *sink) objection(t *topic, r *change.Record) (oversize bool, err error) {
	switch size := recordSize(r); {
	case size > int(s.MaxRecordSize):
		return true, fmt.Errorf("max_record_size is %v: raise it and restart, or set on_oversize", s.MaxRecordSize)
	case t == nil:
		return false, fmt.Errorf("topic %s does not exist and create_topics is off: create it", r.Route.Topic)
	case size+framing > t.limit:
		return true, fmt.Errorf("topic %s has %s=%d: raise that to at least %d, or set on_oversize", t.name, maxMessageBytes, t.limit, size+framing)
	case t.compacted && r.Key == nil && r.Op == change.DDL:
		return false, fmt.Errorf("topic %s is compacted and DDL messages have no key: set its %s to delete, or change ddl", t.name, cleanupPolicy)
	case t.compacted && r.Key == nil:
		return false, fmt.Errorf("topic %s is compacted and the table has no key: set the topic's %s to delete", t.name, cleanupPolicy)
	}
	return false, nil
}

// refuse describes records[i] without showing any of its values.
func (s *sink) refuse(records []change.Record, i int, oversize bool, why error) *sinks.RefusedError {
	r, miss := &records[i], s.CanMissEvent
	if oversize {
		miss = s.OnOversize == oversizeMiss
	}
	var at string
	if r.Tx != nil {
		at = " at " + r.Tx.Position.String()
	}
	return &sinks.RefusedError{
		Records: []int{i}, Miss: &miss,
		Err: fmt.Errorf("a record of %d bytes for table %v%s is refused: %w", recordSize(r), r.Table, at, why),
	}
}

// refusedTopic returns the topic for which a broker refused records as such, or
// "". Any other error, throttling and denied access included, is an outage.
func refusedTopic(err error) string {
	failure, ok := errors.AsType[*produceError](err)
	if ok && (tooLarge(err) || errors.Is(err, kerr.InvalidRecord) || errors.Is(err, kerr.InvalidTimestamp) || errors.Is(err, kerr.PolicyViolation)) {
		return failure.topic
	}
	return ""
}

func tooLarge(err error) bool {
	return errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge)
}

// refusedByBroker describes a broker's refusal of records[i] alone.
func (s *sink) refusedByBroker(records []change.Record, i int, err error) error {
	if tooLarge(err) {
		return s.refuse(records, i, true, fmt.Errorf("raise the topic's %s and segment.bytes, or set on_oversize: %w", maxMessageBytes, err))
	}
	return s.refuse(records, i, false, err)
}
