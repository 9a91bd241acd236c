package pipeline

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/internal/binlog"
)

// ring carries blocks of verified events from the receiver to the parser.
type ring struct {
	blocks    chan *block
	spare     spares[block]
	room      *budget
	blockSize int
	stats     *Stats
}

func newRing(limits limits, stats *Stats) *ring {
	slots := limits.ring/int64(limits.block) + 2
	return &ring{
		blocks: make(chan *block, slots), spare: make(spares[block], slots),
		room: newBudget(limits.ring, &stats.Receive.Blocked), blockSize: limits.block, stats: stats,
	}
}

// block holds the events that could be read without waiting.
type block struct {
	data   []byte
	events []event
	// err follows the events and ends the stream.
	err error
}

// event is a verified binlog event.
type event struct {
	binlog.Header
	// body lacks header and checksum, except that of a format description.
	body     []byte
	wantsAck bool
}

// receive is stage 1. It returns the error of its last block.
func receive(ctx context.Context, source Source, ring *ring) error {
	defer close(ring.blocks)
	reader := eventReader{source: source}
	for ring.room.wait(ctx) == nil {
		b := ring.spare.get()
		if b == nil {
			b = &block{data: make([]byte, 0, ring.blockSize+ring.blockSize/4)}
		}
		reader.read(b)
		start := time.Now()
		for b.err == nil && len(b.data) < ring.blockSize && source.Buffered() {
			reader.read(b)
		}
		addSince(&ring.stats.Receive.Busy, start)
		if len(b.events) > 0 {
			ring.stats.Bytes.Add(uint64(len(b.data)))
			ring.stats.LastEvent.Store(start.UnixNano())
		}
		err := b.err
		ring.room.charge(int64(cap(b.data)))
		ring.blocks <- b // never waits: the budget runs out before the slots do
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *ring) recycle(b *block) {
	size := cap(b.data)
	if size <= 4*r.blockSize {
		b.reset()
		r.spare.put(b)
	}
	r.room.refund(int64(size))
}

func (b *block) reset() {
	clear(b.events)
	b.data, b.events = b.data[:0], b.events[:0]
}

// sourceError is an error of Source.Next, for which the binlog is not to blame.
type sourceError struct{ error }

func (e *sourceError) Unwrap() error { return e.error }

func isSourceError(err error) bool {
	_, is := errors.AsType[*sourceError](err)
	return is
}

// eventReader checks what a Source yields.
type eventReader struct {
	source    Source
	checksums bool // of the current file
}

// read adds the next event to b, or sets b.err.
func (r *eventReader) read(b *block) {
	data, wantsAck, err := r.source.Next(b.data)
	switch {
	case errors.Is(err, io.EOF):
		b.err = io.EOF
		return
	case err != nil:
		b.err = &sourceError{err}
		return
	}
	raw := data[len(b.data):]
	b.data = data
	e := event{wantsAck: wantsAck}
	if e.Header, b.err = binlog.ParseHeader(raw); b.err != nil {
		return
	}
	if e.body, b.err = r.verify(e.Header, raw); b.err == nil {
		b.events = append(b.events, e)
	}
}

func (r *eventReader) verify(header binlog.Header, raw []byte) (body []byte, err error) {
	checked := r.checksums
	switch {
	case header.Type == binlog.FormatEvent:
		format, err := binlog.ParseFormat(raw)
		r.checksums = format.Checksums
		return raw, err
	case header.Type == binlog.RotateEvent && header.Seconds == 0:
		// Made up for the replica, between two files that may differ in this.
		checked = binlog.VerifyChecksum(raw) == nil
	case checked:
		if err := binlog.VerifyChecksum(raw); err != nil {
			return nil, err
		}
	}
	body = raw[binlog.HeaderSize:]
	if checked {
		if len(body) < binlog.ChecksumSize {
			return nil, errors.New("the event is too short to hold its checksum")
		}
		body = body[:len(body)-binlog.ChecksumSize]
	}
	return body, nil
}
