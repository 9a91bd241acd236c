package pipeline

import (
	"context"
	"errors"
	"io"
	"slices"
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
		blocks: make(chan *block, slots),
		room:   newBudget(limits.ring, &stats.Receive.Blocked), blockSize: limits.block, stats: stats,
	}
}

// block holds the events that could be read without waiting.
type block struct {
	data   []byte
	events []event
	// err comes after the events and ends the stream.
	err error
}

// event is a verified binlog event.
type event struct {
	binlog.Header
	// body has no header or checksum, except in a format description event.
	body     []byte
	wantsAck bool
}

// receive is stage 1. It returns the error of its last block.
func receive(ctx context.Context, source Source, ring *ring) error {
	defer close(ring.blocks)
	reader := eventReader{source: source}
	events := 0 // in the last block
	for ring.room.wait(ctx) == nil {
		b := ring.spare.get()
		if b == nil {
			b = &block{data: make([]byte, 0, ring.blockSize+ring.blockSize/4)}
		}
		b.events = fitted(b.events, events)
		reader.next(b)
		start := time.Now()
		for b.err == nil && len(b.data) < ring.blockSize && source.Buffered() {
			reader.next(b)
		}
		reader.verify(b)
		addSince(&ring.stats.Receive.Busy, start)
		if len(b.events) > 0 {
			ring.stats.Bytes.Add(uint64(len(b.data)))
			ring.stats.LastEvent.Store(start.UnixNano())
		}
		err := b.err
		events = len(b.events)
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

// sourceError is an error from Source.Next that does not indicate a damaged binlog.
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

// read fills an empty block with the next event, or sets b.err.
func (r *eventReader) read(b *block) {
	r.next(b)
	r.verify(b)
}

// next adds an event to b, or sets b.err. The body still includes the header and checksum.
func (r *eventReader) next(b *block) {
	data, wantsAck, err := r.source.Next(b.data)
	if err != nil {
		b.err = &sourceError{err}
		if errors.Is(err, io.EOF) {
			b.err = io.EOF
		}
		return
	}
	n := len(b.events)
	b.events = append(b.events, event{})
	e := &b.events[n]
	e.body, e.wantsAck = data[len(b.data):], wantsAck
	if b.err = e.Parse(e.body); b.err != nil {
		b.events = slices.Delete(b.events, n, n+1)
		return
	}
	b.data = data
}

// verify checks b's events and trims them to their bodies. It truncates b before the first
// damaged event.
func (r *eventReader) verify(b *block) {
	intact := r.checksums && binlog.VerifyChecksums(b.data)
	for i := range b.events {
		if err := r.trim(&b.events[i], intact); err != nil {
			b.events, b.err = slices.Delete(b.events, i, len(b.events)), err
			return
		}
	}
}

// trim also verifies the event's checksum, unless intact says that this has been done.
func (r *eventReader) trim(e *event, intact bool) error {
	checked := r.checksums
	switch {
	case e.Type == binlog.FormatEvent:
		format, err := binlog.ParseFormat(e.body)
		r.checksums = format.Checksums
		return err
	case e.Type == binlog.RotateEvent && e.Seconds == 0:
		// The server generates this event for the replica, between two files whose checksum
		// settings may differ.
		checked = binlog.VerifyChecksum(e.body) == nil
	case checked && !intact:
		if err := binlog.VerifyChecksum(e.body); err != nil {
			return err
		}
	}
	end := len(e.body)
	if checked {
		end -= binlog.ChecksumSize
	}
	e.body = e.body[binlog.HeaderSize:end]
	return nil
}
