package pipelined

import (
	"bytes"
	"slices"
	"unsafe"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/layout"
)

// largestInflation bounds the memory that unpacking uses, as a multiple of Pack.Size.
const largestInflation = 4

// Pack is a change.Pack. It holds record batches, plus the fields of each record that a
// batch does not encode.
type Pack struct {
	// batches of one partition are in order. Each keeps its memory for the Pack's next use.
	batches []packedBatch
	entries []entry // one for each record, in order
	// sources and tallies are parallel.
	sources []source
	tallies []change.Tally
	samples []change.Record
	// inflated is the memory that the records take when unpacked.
	inflated int
}

type packedBatch struct {
	batch
	topic     *Topic
	partition uint32
}

type entry struct {
	tx     *change.Transaction
	row    uint64
	hash   uint32
	batch  uint32
	source uint32
	op     change.Op
}

// source is a table together with a topic that its records go to.
type source struct {
	route   string
	topic   *Topic
	sampled uint64 // a bit for each partition
}

// Len implements change.Pack.
func (p *Pack) Len() int { return len(p.entries) }

// Size implements change.Pack.
func (p *Pack) Size() (filled, held int) {
	const (
		entrySize  = int(unsafe.Sizeof(entry{}))
		sampleSize = int(unsafe.Sizeof(change.Record{}) + unsafe.Sizeof(source{}) + unsafe.Sizeof(change.Tally{}))
	)
	filled = len(p.entries)*entrySize + len(p.samples)*sampleSize
	held = cap(p.entries)*entrySize + cap(p.samples)*sampleSize + cap(p.batches)*int(unsafe.Sizeof(packedBatch{}))
	all := p.batches[:cap(p.batches)]
	for i := range all {
		filled, held = filled+len(all[i].data), held+cap(all[i].data)
	}
	filled = max(filled, p.inflated/largestInflation)
	return filled, max(held, filled)
}

// First implements change.Pack.
func (p *Pack) First() (change.Op, *change.Transaction) { return p.entries[0].op, p.entries[0].tx }

// Tallies implements change.Pack.
func (p *Pack) Tallies() []change.Tally { return p.tallies }

// Samples returns a record with no content for each table and partition in the Pack.
func (p *Pack) Samples() []change.Record { return p.samples }

// Fits reports whether the Pack's routes still lead to the topics that it was built for.
func (p *Pack) Fits(topicOf func(route string) *Topic) bool {
	return !slices.ContainsFunc(p.sources, func(s source) bool {
		now := topicOf(s.route)
		return now == nil || *now != *s.topic
	})
}

// AppendRecords implements change.Pack.
func (p *Pack) AppendRecords(dst []change.Record) []change.Record {
	readers := make([]reader, len(p.batches))
	for i := range readers {
		readers[i] = newReader(&p.batches[i].batch)
	}
	for _, e := range p.entries {
		r := readers[e.batch].next()
		r.Op, r.Table, r.Tx, r.Row = e.op, p.tallies[e.source].Table, e.tx, e.row
		r.Route = change.Route{Topic: p.sources[e.source].route, Hash: e.hash}
		dst = append(dst, r)
	}
	return dst
}

// Reset implements change.Pack.
func (p *Pack) Reset() {
	clear(p.entries)
	for i := range p.batches {
		p.batches[i].data = p.batches[i].data[:0]
	}
	*p = Pack{
		batches: p.batches[:0], entries: p.entries[:0],
		sources: p.sources[:0], tallies: p.tallies[:0], samples: p.samples[:0],
	}
}

const (
	// packStep is how many bytes of records are packed at a time. A Buffer that never
	// reaches this size is left to the Producer, which joins it with its neighbours.
	packStep = 16 << 10
	// maxPartitions bounds the partitions of a Pack. With more partitions, its batches
	// would be so small that the brokers lose more than the workers gain.
	maxPartitions = 32
	// stagedByWorker bounds the bytes that await compression. They are not charged to the pipeline's
	// budget.
	stagedByWorker = 384 << 10
	// restAfterScatter is how many Buffers are left unpacked after one had too many partitions.
	restAfterScatter = 64
)

// Packer is a change.Packer. It packs only rows that their topics are known to accept.
// From the first other record on, it leaves the Buffer unpacked.
type Packer struct {
	codec Codec
	// topicOf returns nil for a route whose records are not to be packed now.
	topicOf       func(route string) *Topic
	maxRecordSize int

	// These fields describe the current Buffer.
	declined bool
	routes   []route
	lanes    []lane
	chosen   []uint8 // the lane of each record in the Buffer

	scratch bytes.Buffer // for all lanes
	rest    int
	// packed is the length of the last Pack, used to size the next one.
	packed int
}

// route holds the lane of each partition, numbered from 1.
type route struct {
	name  string
	topic *Topic
	lanes [maxPartitions]uint8
}

// lane builds the batches of one partition.
type lane struct {
	builder
	topic     *Topic
	partition uint32
	index     int // the current batch's index in the Pack
	// expected is the longest of the last few batch lengths, used to size the next batch.
	expected int
}

// NewPacker returns a Packer for one goroutine.
func NewPacker(codec Codec, maxRecordSize int, topicOf func(route string) *Topic) *Packer {
	return &Packer{codec: codec, topicOf: topicOf, maxRecordSize: maxRecordSize}
}

// Pack implements change.Packer.
func (k *Packer) Pack(out *change.Buffer) (moved bool) {
	return len(out.Bytes) >= packStep && k.move(out)
}

// Seal implements change.Packer.
func (k *Packer) Seal(out *change.Buffer) {
	if out.Len() > len(out.Records) {
		k.move(out)
		p := out.Pack.(*Pack)
		for i := range k.lanes {
			k.finish(p, &k.lanes[i])
		}
		clear(p.batches[len(p.batches):cap(p.batches)])
		k.packed = p.Len()
	}
	k.rest = max(k.rest-1, 0)
	k.declined, k.routes, k.lanes = k.rest > 0, k.routes[:0], k.lanes[:0]
}

func (k *Packer) move(out *change.Buffer) bool {
	k.declined = k.declined || !k.chooseLanes(out.Records)
	if k.declined {
		return false
	}
	if out.Pack == nil {
		out.Pack = &Pack{}
	}
	p, from := out.Pack.(*Pack), -1
	if len(p.entries) == 0 && cap(p.entries) < k.packed {
		p.entries = make([]entry, 0, k.packed+k.packed/8)
	}
	for i := range out.Records {
		r, l := &out.Records[i], &k.lanes[k.chosen[i]]
		if from < 0 || !p.isSource(from, r) {
			from = p.sourceOf(r, l.topic)
		}
		if !l.takes(r, k.batchLimit(l.topic)) {
			k.finish(p, l)
		}
		if l.batch.records == 0 {
			l.open(p)
		}
		l.add(r)
		p.note(r, from, l)
	}
	clear(out.Records)
	out.Records, out.Bytes = out.Records[:0], out.Bytes[:0]
	for i := range k.lanes {
		if l := &k.lanes[i]; l.batch.records > 0 {
			p.batches[l.index].data = l.batch.data // so that Size counts it
		}
	}
	return true
}

// batchLimit bounds a batch before compression. With a codec that needs all of a
// batch's records at once, the lanes share stagedByWorker.
func (k *Packer) batchLimit(t *Topic) int {
	if !k.codec.whole {
		return t.Limit
	}
	return min(t.Limit, max(stagedByWorker/len(k.lanes), snappyBlock))
}

// chooseLanes reports whether all records can be packed.
func (k *Packer) chooseLanes(records []change.Record) bool {
	k.chosen = k.chosen[:0]
	var to *route
	for i := range records {
		r := &records[i]
		if to == nil || to.name != r.Route.Topic {
			to = k.routeOf(r.Route.Topic)
		}
		if to == nil || !k.isPlain(r, to.topic) {
			return false
		}
		partition := r.Route.Hash % to.topic.Partitions
		if to.lanes[partition] == 0 {
			if len(k.lanes) == maxPartitions {
				k.rest = restAfterScatter
				return false
			}
			to.lanes[partition] = k.openLane(to.topic, partition)
		}
		k.chosen = append(k.chosen, to.lanes[partition]-1)
	}
	return true
}

func (k *Packer) isPlain(r *change.Record, t *Topic) bool {
	isRow := r.Op == change.Insert || r.Op == change.Update || r.Op == change.Delete || r.Op == change.Read
	return isRow && !r.Route.Broadcast && (r.Key != nil || !t.Compacted) &&
		layout.RecordSize(r) <= min(k.maxRecordSize, t.Limit-layout.Framing, largestBatch)
}

func (k *Packer) routeOf(name string) *route {
	for i := range k.routes {
		if k.routes[i].name == name {
			return &k.routes[i]
		}
	}
	t := k.topicOf(name)
	// Two routes to one topic would give a partition two lanes, which would break its order.
	if t == nil || t.Partitions > maxPartitions || slices.ContainsFunc(k.routes, func(r route) bool { return r.topic.Name == t.Name }) {
		return nil
	}
	k.routes = append(k.routes, route{name: name, topic: t})
	return &k.routes[len(k.routes)-1]
}

// openLane reuses the memory of an earlier lane, and returns the new number of lanes.
func (k *Packer) openLane(t *Topic, partition uint32) uint8 {
	k.lanes = slices.Grow(k.lanes, 1)[:len(k.lanes)+1]
	l := &k.lanes[len(k.lanes)-1]
	l.codec, l.scratch, l.topic, l.partition = k.codec, &k.scratch, t, partition
	return uint8(len(k.lanes))
}

// open begins a batch in the Pack's memory. The worker has no batch memory of its own, because that
// would not be charged to the pipeline's budget.
func (l *lane) open(p *Pack) {
	l.index = len(p.batches)
	p.batches = slices.Grow(p.batches, 1)[:l.index+1]
	b := &p.batches[l.index]
	b.topic, b.partition, l.batch.data = l.topic, l.partition, b.data
	if have := cap(b.data); have < l.expected || have > 2*l.expected+snappyBlock {
		l.batch.data = make([]byte, 0, l.expected+l.expected/4)
	}
}

// finish completes a lane's batch in the Pack.
func (k *Packer) finish(p *Pack, l *lane) {
	if l.batch.records == 0 {
		return
	}
	p.batches[l.index].batch = l.finish()
	l.expected, l.batch.data = max(len(l.batch.data), l.expected*7/8), nil
	if cap(l.stage) > largestBatch/len(k.lanes)+2*snappyBlock {
		l.stage = nil
	}
}

func (p *Pack) isSource(i int, r *change.Record) bool {
	return p.tallies[i].Table == r.Table && p.sources[i].route == r.Route.Topic
}

func (p *Pack) sourceOf(r *change.Record, t *Topic) int {
	// Many tables may share a topic. A duplicate entry is harmless.
	for i := len(p.sources) - 1; i >= max(len(p.sources)-maxPartitions, 0); i-- {
		if p.isSource(i, r) {
			return i
		}
	}
	p.sources, p.tallies = append(p.sources, source{route: r.Route.Topic, topic: t}), append(p.tallies, change.Tally{Table: r.Table})
	return len(p.sources) - 1
}

// note stores the fields of a record that its batch does not encode.
func (p *Pack) note(r *change.Record, from int, l *lane) {
	p.entries = append(p.entries, entry{r.Tx, r.Row, r.Route.Hash, uint32(l.index), uint32(from), r.Op})
	p.tallies[from].Count(r)
	p.inflated += layout.RecordSize(r) + int(unsafe.Sizeof(*r))
	if s := &p.sources[from]; s.sampled&(1<<l.partition) == 0 {
		s.sampled |= 1 << l.partition
		p.samples = append(p.samples, change.Record{Key: []byte{}, Op: r.Op, Table: r.Table, Route: r.Route})
	}
}
