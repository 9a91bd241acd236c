// Package pipelined is a transactional producer that takes ready-made record batches,
// which franz-go's producer cannot. Decode workers build and compress the batches with
// a Packer. The Producer only writes their headers, and sends all of a commit's
// requests without waiting for responses in between.
//
// It uses franz-go's client for connections and kmsg for requests. It retries a batch
// only while leaders move or markers are being written. After any other error, the
// caller aborts the transaction and switches to franz-go's producer.
//
// Invariant: Flush returns nil only if Kafka has acknowledged every batch, at offsets
// that rise in each partition's order. Sequence numbers alone would not ensure that,
// because an older broker accepts any sequence number from a producer that it does not
// know yet.
package pipelined

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/layout"
)

// Topic is the metadata of a destination topic.
type Topic struct {
	Name       string
	ID         [16]byte
	Partitions uint32
	Limit      int // max.message.bytes
	Compacted  bool
}

// WriteError means that a partition rejected a batch.
type WriteError struct {
	Topic string
	Err   error
}

func (e *WriteError) Error() string { return fmt.Sprintf("writing to topic %s: %v", e.Topic, e.Err) }
func (e *WriteError) Unwrap() error { return e.Err }

var errOrder = errors.New("the broker did not confirm that it stored the batches in order")

// Written holds the offsets of the records that a Flush wrote to one partition.
type Written struct {
	Topic       string
	Partition   int32
	Records     int
	First, Last int64 // offsets
}

// A Pace sizes requests so that each is answered in time. Sizes are before compression.
type Pace interface {
	// Window is the total size of the requests that may be in flight.
	Window() int
	// Allowance is the time allowed for sending bytes.
	Allowance(bytes int) time.Duration
}

// Producer writes transactions through one link. After an error it must not be used.
type Producer struct {
	link   *broker.Link
	codec  Codec
	pace   Pace
	txn    *Transactor
	topics map[string]*destination

	queued []*partition // those with something to flush
	joined []*partition // those in the transaction
	// These are the sizes of the queued records: those not yet in a batch, and those in packs.
	looseBytes, packedBytes int
	workshops               []workshop
}

type destination struct {
	Topic
	partitions []partition
}

type partition struct {
	topic    *destination
	number   int32
	leader   int32
	sequence int32 // of the next record
	joined   bool

	// Unpacked records and the batches of packs wait here. Each batch remembers its place
	// among the records.
	loose  []*change.Record
	packed []placedBatch
	// During a Flush, batches holds everything queued. The first acknowledged of them are stored
	// at the offsets in written.
	batches      []batch
	acknowledged int
	written      Written
}

// placedBatch comes before partition.loose[index].
type placedBatch struct {
	batch
	index int
}

// NewProducer returns a Producer that writes in txn's transactions.
func NewProducer(link *broker.Link, codec Codec, pace Pace, txn *Transactor) *Producer {
	return &Producer{link: link, codec: codec, pace: pace, txn: txn, topics: map[string]*destination{}}
}

// Register adds a topic, or updates its leaders. A topic's shape must not change.
func (p *Producer) Register(t Topic, leaders []int32) {
	d := p.topics[t.Name]
	if d == nil {
		d = &destination{t, make([]partition, t.Partitions)}
		p.topics[t.Name] = d
	}
	for i := range min(len(d.partitions), len(leaders)) {
		d.partitions[i].topic, d.partitions[i].number, d.partitions[i].leader = d, int32(i), leaders[i]
	}
}

// Add queues a record, which is borrowed until Flush returns.
func (p *Producer) Add(topic string, number uint32, r *change.Record) {
	to := p.queue(topic, number)
	to.loose = append(to.loose, r)
	p.looseBytes += layout.RecordSize(r)
}

// AddPack queues the batches of a Pack that Fits. It is borrowed until Flush returns.
func (p *Producer) AddPack(pack *Pack) {
	for i := range pack.batches {
		to := p.queue(pack.batches[i].topic.Name, pack.batches[i].partition)
		to.packed = append(to.packed, placedBatch{pack.batches[i].batch, len(to.loose)})
		p.packedBytes += pack.batches[i].size
	}
}

// Queued returns the size of what awaits Flush, before compression.
func (p *Producer) Queued() int { return p.looseBytes + p.packedBytes }

func (p *Producer) queue(topic string, number uint32) *partition {
	to := &p.topics[topic].partitions[number]
	if len(to.loose)+len(to.packed) == 0 {
		p.queued = append(p.queued, to)
	}
	return to
}

// Flush writes what is queued, and calls landed for each partition. next is a
// single-partition topic that the transaction will also write to. Its partition is added
// to the transaction in the same request.
func (p *Producer) Flush(next string, landed func(Written) error) error {
	if len(p.queued) == 0 {
		return nil
	}
	defer p.release()
	p.build()
	if err := p.join(&p.topics[next].partitions[0]); err != nil {
		return err
	}
	now := time.Now().UnixMilli()
	for _, to := range p.queued {
		to.written = Written{Topic: to.topic.Name, Partition: to.number, First: -1, Last: -1}
		for i := range to.batches {
			b := &to.batches[i]
			b.stamp(p.txn.producer, p.txn.epoch, to.sequence, now)
			to.sequence = (to.sequence + b.records) & math.MaxInt32 // as brokers wrap it
		}
	}
	if err := p.send(); err != nil {
		return err
	}
	for _, to := range p.queued {
		if err := landed(to.written); err != nil {
			return err
		}
	}
	return nil
}

func (p *Producer) join(next *partition) error {
	before := len(p.joined)
	for _, to := range append(p.queued, next) {
		if !to.joined {
			to.joined, p.joined = true, append(p.joined, to)
		}
	}
	return p.txn.add(p.joined[before:])
}

// Commit ends the transaction.
func (p *Producer) Commit() error {
	newEpoch, err := p.txn.commit()
	for _, to := range p.joined {
		to.joined = false
		if newEpoch {
			to.sequence = 0
		}
	}
	p.joined = p.joined[:0]
	return err
}

const (
	// bytesPerWorkshop is the amount of data to compress that justifies one more goroutine.
	bytesPerWorkshop = 256 << 10
	// keptByWorkshop bounds the memory that a workshop keeps between flushes.
	keptByWorkshop = 1 << 20
)

// workshop holds one goroutine's buffers for building batches from unpacked records.
type workshop struct {
	builder
	batches []byte
}

// build gives each queued partition its batches. Consecutive unpacked records form one
// batch, up to the topic's limit.
func (p *Producer) build() {
	count := min(1+p.looseBytes/bytesPerWorkshop, len(p.queued), runtime.GOMAXPROCS(0))
	for len(p.workshops) < count {
		p.workshops = append(p.workshops, workshop{builder: builder{codec: p.codec}})
	}
	var taken atomic.Int64
	limit := p.pace.Window()
	work := func(w *workshop) {
		for i := int(taken.Add(1)); i <= len(p.queued); i = int(taken.Add(1)) {
			w.build(p.queued[i-1], limit)
		}
	}
	var others sync.WaitGroup
	for i := 1; i < count; i++ {
		others.Go(func() { work(&p.workshops[i]) })
	}
	work(&p.workshops[0])
	others.Wait()
}

func (w *workshop) build(to *partition, limit int) {
	next := 0
	for _, placed := range to.packed {
		w.buildFrom(to.loose[next:placed.index], to, limit)
		to.batches, next = append(to.batches, placed.batch), placed.index
	}
	w.buildFrom(to.loose[next:], to, limit)
}

func (w *workshop) buildFrom(records []*change.Record, to *partition, limit int) {
	for i, r := range records {
		if broker.TooCostlyToCopy(r.Value, w.codec.compressor) { // such a record never joins the current batch
			to.batches = append(to.batches, borrow(r))
			continue
		}
		w.add(r)
		if i+1 == len(records) || !w.takes(records[i+1], min(limit, to.topic.Limit)) {
			to.batches = append(to.batches, w.keep(w.finish()))
		}
	}
}

// keep copies a batch, so that the next one does not overwrite it.
func (w *workshop) keep(b batch) batch {
	if len(b.data) > keptByWorkshop {
		w.batch.data, w.stage = nil, nil
		return b
	}
	if len(b.data) > cap(w.batches)-len(w.batches) { // earlier batches stay where they are
		w.batches = make([]byte, 0, min(2*(cap(w.batches)+len(b.data)), keptByWorkshop))
	}
	start := len(w.batches)
	w.batches = append(w.batches, b.data...)
	b.data = w.batches[start:len(w.batches):len(w.batches)]
	return b
}

func (p *Producer) release() {
	for _, to := range p.queued {
		clear(to.loose)
		clear(to.packed)
		clear(to.batches)
		to.loose, to.packed, to.batches, to.acknowledged = to.loose[:0], to.packed[:0], to.batches[:0], 0
	}
	for i := range p.workshops {
		w := &p.workshops[i]
		w.batches = w.batches[:0]
		if cap(w.batch.data)+cap(w.stage) > 2*keptByWorkshop {
			w.batch.data, w.stage = nil, nil
		}
	}
	p.queued, p.looseBytes, p.packedBytes = p.queued[:0], 0, 0
}

// acknowledge records that the broker stored the partition's next batch at offset.
func (to *partition) acknowledge(offset int64) error {
	b, w := &to.batches[to.acknowledged], &to.written
	if offset <= w.Last || offset < 0 {
		return &WriteError{to.topic.Name, errOrder}
	}
	if to.acknowledged == 0 {
		w.First = offset
	}
	w.Records, w.Last = w.Records+int(b.records), offset+int64(b.records)-1
	to.acknowledged++
	return nil
}
