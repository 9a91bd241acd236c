package txn

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/layout"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/topics"
)

// windowRecords bounds a window of small records.
const windowRecords = 16384

// A producer writes records through one link, and must not be used after a failure.
type producer interface {
	// register makes the topic of a route known. The state topic has no route.
	register(route string, s shape, leaders []int32) *topic
	// identity returns the producer id and epoch of the next transaction.
	identity() (int64, int16, error)
	begin() error
	// add borrows r until the next flush, which add itself may trigger.
	add(t *topic, partition uint32, r *change.Record) error
	flush() error
	commit() error
}

// standardProducer is franz-go's. It stops at the first failure, so no record
// overtakes one that failed.
type standardProducer struct {
	link *broker.Link
	pace *Pace
	// batchLimits holds an int32 for each topic. The client reads it.
	batchLimits sync.Map
	requestRoom int
	// acknowledged is called for each partition of a window once Kafka has stored its records.
	acknowledged func(acknowledgement) error

	window  []kgo.Record // reused
	used    []*topic     // those with records in the window
	bytes   int
	promise func(*kgo.Record, error)
	pending sync.WaitGroup
	failure *produceError // the window's first; promises run one at a time
}

// produceError is Kafka's error for consecutive records of one topic.
type produceError struct {
	topic string
	err   error
}

func (e *produceError) Error() string { return fmt.Sprintf("writing to topic %s: %v", e.topic, e.err) }
func (e *produceError) Unwrap() error { return e.err }

// acknowledgement holds the offsets of a window's records in one partition.
type acknowledgement struct {
	topic       *topic
	partition   int32
	records     int
	first, last int64 // offsets
	producer    int64
}

// topic is a topic that a producer writes to.
type topic struct {
	shape
	checked time.Time // zero if the metadata must be refreshed before the next use

	// These fields describe the standard producer's window.
	used  bool
	spans []span // by partition
}

// span holds the indexes of a partition's first and last record, numbered from 1.
type span struct{ first, last, records int }

func (o *Options) newProducer(acknowledged func(acknowledgement) error, options ...kgo.Opt) (*standardProducer, error) {
	p := &standardProducer{pace: o.Pace, requestRoom: o.Brokers.RequestRoom(), acknowledged: acknowledged}
	p.promise = func(r *kgo.Record, err error) {
		if err != nil && p.failure == nil {
			p.failure = &produceError{r.Topic, err}
		}
		p.pending.Done()
	}
	var err error
	p.link, err = o.Brokers.Dial(append(options,
		kgo.ManualFlushing(),
		kgo.RequestTimeoutOverhead(broker.MaxWait), // the watchdog gives up sooner
		kgo.MaxBufferedRecords(windowRecords),
		kgo.ProducerBatchMaxBytesFn(p.batchLimit),
		broker.Compression(o.Compression),
		kgo.StopProducerOnDataLossDetected(),
		kgo.UnknownTopicRetries(20),
	)...)
	return p, err
}

func (p *standardProducer) register(_ string, s shape, _ []int32) *topic {
	p.batchLimits.Store(s.name, int32(min(s.limit, max(p.link.Options().MaxRecordSize, maxWindow)+layout.Framing)))
	return &topic{shape: s, checked: time.Now(), spans: make([]span, s.partitions)}
}

func (p *standardProducer) identity() (int64, int16, error) {
	return p.link.Client().ProducerID(p.link.Context())
}

func (p *standardProducer) begin() error { return p.link.Client().BeginTransaction() }

func (p *standardProducer) commit() error {
	return p.link.Client().EndTransaction(p.link.Context(), kgo.TryCommit)
}

func (p *standardProducer) batchLimit(topic string) int32 {
	if limit, known := p.batchLimits.Load(topic); known {
		return limit.(int32)
	}
	return int32(min(topics.DefaultLimit, p.requestRoom))
}

func (p *standardProducer) add(t *topic, partition uint32, r *change.Record) error {
	size := layout.RecordSize(r)
	if len(p.window) == windowRecords || p.bytes+size > p.pace.window {
		if err := p.flush(); err != nil {
			return err
		}
	}
	p.bytes += size
	if len(p.window) < cap(p.window) {
		p.window = p.window[:len(p.window)+1]
	} else {
		p.window = append(p.window, kgo.Record{})
	}
	out := &p.window[len(p.window)-1]
	out.Topic, out.Partition, out.Key, out.Value = t.name, int32(partition), r.Key, r.Value
	if r.Timestamp != 0 {
		out.Timestamp = time.UnixMilli(r.Timestamp)
	}
	for _, header := range r.Headers {
		out.Headers = append(out.Headers, kgo.RecordHeader(header))
	}
	if !t.used {
		t.used, p.used = true, append(p.used, t)
	}
	span := &t.spans[partition]
	span.first, span.last = cmp.Or(span.first, len(p.window)), len(p.window)
	span.records++
	return nil
}

// flush sends the window and waits for Kafka's responses. Even after an error, the
// client no longer references the records' borrowed bytes.
func (p *standardProducer) flush() error {
	if len(p.window) == 0 {
		return nil
	}
	defer p.reset()
	defer func() {
		if p.link.TimedOut() {
			p.pace.timedOut(p.bytes)
		}
	}()
	p.link.Allow(p.pace.Allowance(p.bytes))
	p.pace.sent += p.bytes
	p.pending.Add(len(p.window))
	began := time.Now()
	now := began.Truncate(time.Millisecond)
	for i := range p.window {
		if p.window[i].Timestamp.IsZero() {
			p.window[i].Timestamp = now
		}
		p.link.Client().Produce(p.link.Context(), &p.window[i], p.promise)
	}
	if err := p.link.Client().Flush(p.link.Context()); err != nil {
		p.link.Close() // fails every record that is still in flight
		p.pending.Wait()
		return err
	}
	// Flush does not report failed records, and neither would a commit.
	p.pending.Wait()
	if p.failure != nil {
		return p.failure
	}
	p.link.Progress()
	p.pace.acknowledged(p.bytes, time.Since(began))
	p.awaitKnown()
	return p.acknowledge()
}

func (p *standardProducer) acknowledge() error {
	for _, t := range p.used {
		for number, span := range t.spans {
			if span.records == 0 {
				continue
			}
			first, last := &p.window[span.first-1], &p.window[span.last-1]
			if err := p.acknowledged(acknowledgement{t, int32(number), span.records, first.Offset, last.Offset, last.ProducerID}); err != nil {
				return err
			}
		}
	}
	return nil
}

// awaitKnown waits until the client lists the window's topics. The client sends a new
// topic's first records just before it lists the topic. A commit in between would not
// reset their sequence numbers, and Kafka would refuse the next transaction.
func (p *standardProducer) awaitKnown() {
	for _, t := range p.used {
		for p.link.Context().Err() == nil {
			if leader, _, err := p.link.Client().PartitionLeader(t.name, 0); leader >= 0 || err != nil {
				break
			}
			time.Sleep(time.Millisecond)
		}
	}
}

func (p *standardProducer) reset() {
	for i := range p.window {
		headers := p.window[i].Headers
		clear(headers)
		p.window[i] = kgo.Record{Headers: headers[:0]}
	}
	for _, t := range p.used {
		t.used = false
		clear(t.spans)
	}
	p.window, p.used, p.bytes, p.failure = p.window[:0], p.used[:0], 0, nil
}
