package pipelined

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/layout"
)

// Offsets in the header of a record batch, format 2.
const (
	lengthEnd  = 12 // the length counts what follows it
	crcStart   = 17
	crcEnd     = 21 // the checksum covers what follows it
	headerSize = 61

	magic         = 2
	transactional = 0x10
)

const (
	// snappyBlock is the Java client's block size.
	snappyBlock = 32 << 10
	// largestBatch bounds a batch of several records before compression. So does the
	// topic's limit, because a broker may store a batch uncompressed.
	largestBatch = 1 << 20
	// recordFraming is an upper bound on what a record's lengths and deltas add to layout.RecordSize.
	recordFraming = 32
)

var (
	castagnoli   = crc32.MakeTable(crc32.Castagnoli)
	snappyHeader = xerial.Encode(nil, nil)
	decompressor = kgo.DefaultDecompressor()
)

// Codec is a kind of compression. It is safe for concurrent use.
type Codec struct {
	kind       kgo.CompressionCodecType
	compressor kgo.Compressor // nil for no compression
	// whole is true if a batch is compressed in one step. Snappy compresses block by block.
	whole bool
}

// NewCodec takes a value of the compression setting.
func NewCodec(name string) Codec {
	kinds := map[string]kgo.CompressionCodecType{"snappy": kgo.CodecSnappy, "lz4": kgo.CodecLz4, "gzip": kgo.CodecGzip, "zstd": kgo.CodecZstd}
	kind := kinds[name]
	return Codec{kind, broker.NewCompressor(name), kind != kgo.CodecNone && kind != kgo.CodecSnappy}
}

// batch is a record batch of one partition, complete except for its header.
type batch struct {
	data    []byte
	codec   kgo.CompressionCodecType
	records int32
	size    int // before compression
	// first and latest are timestamps, or zero if all records get the send time.
	first, latest int64
	// rest follows data in a batch that borrows its record's value.
	rest [][]byte
}

// length returns the batch's size on the wire.
func (b *batch) length() int {
	length := len(b.data)
	for _, piece := range b.rest {
		length += len(piece)
	}
	return length
}

// stamp writes the header.
func (b *batch) stamp(producer int64, epoch int16, sequence int32, now int64) {
	header := kmsg.RecordBatch{
		Length: int32(b.length() - lengthEnd), PartitionLeaderEpoch: -1, Magic: magic,
		Attributes: int16(b.codec) | transactional, FirstTimestamp: b.first, MaxTimestamp: b.latest,
		ProducerID: producer, ProducerEpoch: epoch, FirstSequence: sequence,
		NumRecords: b.records, LastOffsetDelta: b.records - 1,
	}
	if b.first == 0 {
		header.FirstTimestamp, header.MaxTimestamp = now, now
	}
	header.AppendTo(b.data[:0])
	sum := crc32.Checksum(b.data[crcEnd:], castagnoli)
	for _, piece := range b.rest {
		sum = crc32.Update(sum, castagnoli, piece)
	}
	binary.BigEndian.PutUint32(b.data[crcStart:], sum)
}

// builder makes one batch after another, in memory that it reuses.
type builder struct {
	codec Codec
	batch batch
	stage []byte // records that are not yet in batch.data
	// scratch receives the codec's output, which needs worst-case capacity. A batch should
	// not retain that much. Builders on the same goroutine may share scratch.
	scratch *bytes.Buffer
}

// takes reports whether r may join the current batch, given the topic's limit.
func (b *builder) takes(r *change.Record, limit int) bool {
	size := headerSize + b.batch.size + layout.RecordSize(r) + recordFraming
	// Incompressible data grows a little.
	size += size/512 + layout.Framing
	return b.batch.records == 0 || size <= min(limit, largestBatch) && (r.Timestamp == 0) == (b.batch.first == 0)
}

func (b *builder) add(r *change.Record) {
	if b.batch.records == 0 {
		b.begin(r.Timestamp)
	}
	delay, index := r.Timestamp-b.batch.first, b.batch.records
	b.batch.latest = max(b.batch.latest, r.Timestamp)
	b.batch.records++

	size := storedSize(r, delay, index)
	b.batch.size += kbin.VarintLen(int32(size)) + size
	if len(b.stage)+size+binary.MaxVarintLen32 > snappyBlock {
		b.drain()
	}

	s := appendBeforeValue(b.stage, r, size, delay, index)
	if len(r.Value) < snappyBlock || b.codec.whole {
		s = kbin.AppendVarintBytes(s, r.Value)
	} else { // avoid copying a large value
		b.write(kbin.AppendVarint(s, int32(len(r.Value))))
		b.write(r.Value)
		s = s[:0]
	}
	b.stage = appendHeaders(s, r)
}

// storedSize is the size of a record in a batch, without its length prefix.
func storedSize(r *change.Record, delay int64, index int32) int {
	size := 1 + kbin.VarlongLen(delay) + kbin.VarintLen(index) + sizeOf(r.Key) + sizeOf(r.Value) + kbin.VarintLen(int32(len(r.Headers)))
	for _, h := range r.Headers {
		size += kbin.VarintLen(int32(len(h.Key))) + len(h.Key) + sizeOf(h.Value)
	}
	return size
}

func appendBeforeValue(dst []byte, r *change.Record, size int, delay int64, index int32) []byte {
	dst = append(kbin.AppendVarint(dst, int32(size)), 0) // a record has no attributes
	dst = kbin.AppendVarint(kbin.AppendVarlong(dst, delay), index)
	return kbin.AppendVarintBytes(dst, r.Key)
}

func appendHeaders(dst []byte, r *change.Record) []byte {
	dst = kbin.AppendVarint(dst, int32(len(r.Headers)))
	for _, h := range r.Headers {
		dst = kbin.AppendVarintBytes(kbin.AppendVarintString(dst, h.Key), h.Value)
	}
	return dst
}

// sizeOf is the size of a field with its length prefix. The prefix of nil (-1) is as long as that of 0.
func sizeOf(field []byte) int { return kbin.VarintLen(int32(len(field))) + len(field) }

func (b *builder) begin(timestamp int64) {
	data := append(b.batch.data[:0], make([]byte, headerSize)...)
	if b.codec.kind == kgo.CodecSnappy {
		data = append(data, snappyHeader...)
	}
	b.batch = batch{data: data, codec: b.codec.kind, first: timestamp, latest: timestamp}
}

// drain moves the stage into the batch, unless the codec needs all records at once.
func (b *builder) drain() {
	if !b.codec.whole {
		b.write(b.stage)
		b.stage = b.stage[:0]
	}
}

func (b *builder) write(records []byte) {
	if b.codec.kind != kgo.CodecSnappy {
		b.batch.data = append(b.batch.data, records...)
		return
	}
	room := b.emptyScratch(s2.MaxEncodedLen(snappyBlock)).AvailableBuffer()
	for block := range slices.Chunk(records, snappyBlock) {
		b.batch.data = kbin.AppendBytes(b.batch.data, s2.EncodeSnappy(room[:cap(room)], block))
	}
}

// emptyScratch returns an empty buffer. It does not retain memory that only a single
// large record needs.
func (b *builder) emptyScratch(size int) *bytes.Buffer {
	if size > 2*largestBatch {
		return bytes.NewBuffer(make([]byte, 0, size))
	}
	if b.scratch == nil {
		b.scratch = new(bytes.Buffer)
	}
	b.scratch.Reset()
	b.scratch.Grow(size)
	return b.scratch
}

// finish returns the current batch, which is valid until the next add.
func (b *builder) finish() batch {
	if !b.codec.whole {
		b.drain()
	} else {
		b.compressWhole()
	}
	done := b.batch
	b.batch.records, b.batch.size, b.stage = 0, 0, b.stage[:0]
	return done
}

// compressWhole leaves the records as they are if that is smaller.
func (b *builder) compressWhole() {
	compressed, kind := b.codec.compressor.Compress(b.emptyScratch(len(b.stage)+len(b.stage)/64+64), b.stage)
	if kind != b.codec.kind || len(compressed) >= len(b.stage) {
		compressed, b.batch.codec = b.stage, kgo.CodecNone
	}
	b.batch.data = append(b.batch.data, compressed...)
}

// reader decodes a batch. It panics on an error, because this process built the batch.
type reader struct {
	rest  []byte
	first int64
}

func newReader(b *batch) reader {
	records, err := b.data[headerSize:], error(nil)
	if b.codec == kgo.CodecNone {
		records = bytes.Clone(records)
	} else if records, err = decompressor.Decompress(records, b.codec); err != nil {
		panic(fmt.Errorf("a record batch is damaged in memory: %w", err))
	}
	return reader{records, b.first}
}

// next returns what Kafka would store of the next record.
func (r *reader) next() change.Record {
	var stored kmsg.Record
	if err := stored.ReadFrom(r.rest); err != nil {
		panic(fmt.Errorf("a record batch is damaged in memory: %w", err))
	}
	r.rest = r.rest[kbin.VarintLen(stored.Length)+int(stored.Length):]
	record := change.Record{Key: stored.Key, Value: stored.Value, Timestamp: r.first + stored.TimestampDelta64}
	for _, h := range stored.Headers {
		record.Headers = append(record.Headers, change.Header{Key: h.Key, Value: h.Value})
	}
	return record
}
