package change

import "iter"

// An Encoder turns events into a sink's records. Each decode worker has its own, so it
// needs no locks. It sees only some of the stream's events, in order. No encoder sees an
// event after DDL until all events before that DDL are encoded. An error stops the stream.
// An encoder that needs another service calls it through [Event.Wait].
type Encoder interface {
	// Encode adds any number of records for e to out.
	Encode(e *Event, out *Buffer) error
}

// Record is one encoded message.
type Record struct {
	Key, Value []byte // nil for a null key, or for a tombstone's value
	Headers    []Header
	// Timestamp is in milliseconds since 1970. Zero means the send time.
	Timestamp int64

	// These come from the Event.
	Op    Op
	Table TableName
	Tx    *Transaction
	Row   uint64

	// Route is set by the encoders of sinks that have topics.
	Route Route
}

// IsBoundary reports whether r only marks where a transaction begins or ends, and is not a message.
func (r *Record) IsBoundary() bool { return (r.Op == Begin || r.Op == Commit) && r.Value == nil }

// Header is a Kafka record header.
type Header struct {
	Key   string
	Value []byte
}

// Route says where in Kafka a Record belongs.
type Route struct {
	Topic string
	// Hash modulo the topic's partition count is the partition.
	Hash uint32
	// Broadcast sends the record to every partition instead.
	Broadcast bool
}

// Buffer collects an Encoder's output. The pipeline reuses it, so encoding
// allocates nothing once it has grown.
//
// An Encoder appends keys and values to Bytes and hands slices of it to Add.
// They stay valid when a later append moves Bytes.
type Buffer struct {
	Records []Record
	Bytes   []byte
	// Pack, if set, holds the records before Records. Encoders must not touch it.
	Pack Pack
}

// Add appends a record for e. The result is valid until the next Add.
func (b *Buffer) Add(e *Event, key, value []byte) *Record {
	b.Records = append(b.Records, Record{Key: key, Value: value, Op: e.Op, Table: e.TableName(), Tx: e.Tx, Row: e.Row})
	return &b.Records[len(b.Records)-1]
}

// Reset empties b and keeps its memory.
func (b *Buffer) Reset() {
	clear(b.Records)
	b.Records, b.Bytes = b.Records[:0], b.Bytes[:0]
	if b.Pack != nil {
		b.Pack.Reset()
	}
}

// Batch is what a sender makes durable in one step: records in commit order, perhaps
// none, and the checkpoint that covers exactly those records. The records are borrowed
// until Send returns. The checkpoint is immutable and may be kept.
type Batch struct {
	Records    []Record
	Checkpoint *Checkpoint
	// Packs hold further records, in order. Only a sender with a [Packer] gets any.
	Packs []PlacedPack
	// Before, if set, returns the checkpoint right before the Tx of a record, or nil if
	// that is not known. It is borrowed like the records. See [Batch.CutBefore].
	Before func(*Transaction) *Checkpoint `json:"-"`
}

// WithoutHeartbeats yields the records that are not heartbeats, with their indexes. A
// checkpoint does not show whether a heartbeat was delivered, so a sender omits them from a
// batch that it may have delivered in part.
func (b *Batch) WithoutHeartbeats() iter.Seq2[int, *Record] {
	return func(yield func(int, *Record) bool) {
		for i := range b.Records {
			if r := &b.Records[i]; r.Op != Heartbeat && !yield(i, r) {
				return
			}
		}
	}
}
