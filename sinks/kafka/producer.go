package kafka

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// A window is what is handed to the client at once. It bounds the client's copies
// of a batch, and makes one request to each broker.
const (
	windowBytes   = 4 << 20
	windowRecords = 16384
)

// producer writes records through one link. It stops at the first failure, so
// no record overtakes one that failed.
type producer struct {
	*link
	topics map[string]*topic // by route
	// distinct holds the tables whose keys are known to be fit for compaction.
	distinct map[change.TableName]bool
	// batchLimits holds an int32 for each topic. The client reads it.
	batchLimits sync.Map
	// wasWritten reports whether a topic is known to hold records of ours, and
	// so must not be created anew.
	wasWritten func(topic string) bool
	// acknowledged is shown each window once Kafka has it.
	acknowledged func(window []kgo.Record) error

	window  []kgo.Record // reused
	used    []*topic     // those with records in the window
	bytes   int
	promise func(*kgo.Record, error)
	pending sync.WaitGroup
	failure *produceError // the window's first; promises run one at a time
}

// produceError is Kafka's answer to a run of records of one topic.
type produceError struct {
	topic string
	err   error
}

func (e *produceError) Error() string { return fmt.Sprintf("writing to topic %s: %v", e.topic, e.err) }
func (e *produceError) Unwrap() error { return e.err }

func (s *sink) newProducer(options ...kgo.Opt) (*producer, error) {
	p := &producer{
		topics:       map[string]*topic{},
		distinct:     map[change.TableName]bool{},
		wasWritten:   func(string) bool { return false },
		acknowledged: func([]kgo.Record) error { return nil },
	}
	p.promise = func(r *kgo.Record, err error) {
		if err != nil && p.failure == nil {
			p.failure = &produceError{r.Topic, err}
		}
		p.pending.Done()
	}
	var err error
	p.link, err = s.open(append(options,
		kgo.ManualFlushing(),
		kgo.MaxBufferedRecords(windowRecords),
		kgo.ProducerBatchMaxBytesFn(p.batchLimit),
		compression(s.Compression),
		kgo.StopProducerOnDataLossDetected(),
		kgo.UnknownTopicRetries(20),
	)...)
	return p, err
}

func (p *producer) register(route string, shape topicShape) {
	p.topics[route] = &topic{topicShape: shape, checked: time.Now(), spans: make([]span, shape.partitions)}
	p.batchLimits.Store(shape.name, int32(min(shape.limit, int(max(p.MaxRecordSize, windowBytes))+framing)))
}

func (p *producer) batchLimit(topic string) int32 {
	if limit, known := p.batchLimits.Load(topic); known {
		return limit.(int32)
	}
	return kafkaDefaultLimit
}

// produce writes records whose topics are resolved. Those of the topic suspect go
// one by one, so that if Kafka refuses one, the returned index is its own.
func (p *producer) produce(records []change.Record, suspect string) (int, error) {
	var t *topic
	var route string
	for i := range records {
		r := &records[i]
		if t == nil || r.Route.Topic != route {
			route, t = r.Route.Topic, p.topics[r.Route.Topic]
		}
		alone := t.name == suspect
		if alone {
			if err := p.flush(); err != nil {
				return -1, err
			}
		}
		first := r.Route.Hash % t.partitions
		last := first
		if r.Route.Broadcast {
			first, last = 0, t.partitions-1
		}
		for number := first; number <= last; number++ {
			if err := p.add(t, number, r); err != nil {
				return -1, err
			}
		}
		if alone {
			if err := p.flush(); err != nil {
				return i, err
			}
		}
	}
	return -1, p.flush()
}

func (p *producer) add(t *topic, partition uint32, r *change.Record) error {
	size := recordSize(r)
	if len(p.window) == windowRecords || p.bytes+size > windowBytes {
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
	return nil
}

// flush sends the window and waits for Kafka's answers. Whatever it returns, the
// client has let go of the records' bytes, which are borrowed.
func (p *producer) flush() error {
	if len(p.window) == 0 {
		return nil
	}
	defer p.reset()
	p.progress(p.bytes)
	p.pending.Add(len(p.window))
	now := time.Now().Truncate(time.Millisecond)
	for i := range p.window {
		if p.window[i].Timestamp.IsZero() {
			p.window[i].Timestamp = now
		}
		p.client.Produce(p.ctx, &p.window[i], p.promise)
	}
	if err := p.client.Flush(p.ctx); err != nil {
		p.close() // fails every record that is still under way
		p.pending.Wait()
		return err
	}
	// Flush says nothing of records that failed, and neither would a commit.
	if p.pending.Wait(); p.failure != nil {
		return p.failure
	}
	p.progress(0)
	p.awaitKnown()
	return p.acknowledged(p.window)
}

// awaitKnown waits until the client lists the window's topics. It sends a new topic's
// first records a moment before that, and a commit in between would not reset
// their sequence numbers, so that the next transaction is refused.
func (p *producer) awaitKnown() {
	for _, t := range p.used {
		for p.ctx.Err() == nil {
			if leader, _, err := p.client.PartitionLeader(t.name, 0); leader >= 0 || err != nil {
				break
			}
			time.Sleep(time.Millisecond)
		}
	}
}

func (p *producer) reset() {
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
