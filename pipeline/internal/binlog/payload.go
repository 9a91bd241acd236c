package binlog

import (
	"bytes"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
)

// maxWindow is the zstd window of the highest compression level.
const maxWindow = 128 << 20

// A PayloadReader yields the events of a compressed transaction one at a time.
// It holds one event and zstd's window, whatever the size of the transaction,
// and starts no goroutine. The zero value is ready for Reset.
type PayloadReader struct {
	payload bytes.Reader
	zstd    *zstd.Decoder
	events  io.Reader // payload or zstd
	left    uint64    // bytes of events not yet read
	header  [HeaderSize]byte
	body    []byte
}

// Reset starts on the body of a PayloadEvent, which must stay unchanged until
// Next has failed or returned io.EOF.
func (r *PayloadReader) Reset(body []byte) error {
	const (
		endMark, sizeField, methodField, plainSizeField = 0, 1, 2, 3
		zstdMethod, noMethod                            = 0, 255
	)
	r.left = 0
	var fields [plainSizeField + 1]uint64
	c := cursor{rest: body}
	for field := c.packed(); field != endMark; field = c.packed() {
		value := cursor{rest: c.take(c.packed())}
		if field < uint64(len(fields)) {
			fields[field] = value.packed()
		}
		if value.failed {
			c.fail()
		}
	}
	if c.failed || fields[sizeField] != uint64(len(c.rest)) || !c.more() {
		return damaged(PayloadEvent)
	}
	r.payload.Reset(c.rest)
	switch method := fields[methodField]; {
	case method == noMethod:
		r.events, r.left = &r.payload, fields[sizeField]
		return nil
	case method != zstdMethod:
		return fmt.Errorf("a transaction is compressed with unknown method %d: set binlog_transaction_compression=OFF", method)
	case fields[plainSizeField] == 0:
		return damaged(PayloadEvent)
	}
	if err := r.startZstd(); err != nil {
		return fmt.Errorf("decompressing a %s event: %w", PayloadEvent, err)
	}
	r.events, r.left = r.zstd, fields[plainSizeField]
	return nil
}

func (r *PayloadReader) startZstd() (err error) {
	if r.zstd != nil {
		return r.zstd.Reset(&r.payload)
	}
	r.zstd, err = zstd.NewReader(&r.payload,
		zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(maxWindow))
	return err
}

// Next returns the next event, or io.EOF after the last. The body is valid until
// the next call. Events in a payload have no checksum and no position.
func (r *PayloadReader) Next() (Header, []byte, error) {
	r.body = recycle(r.body)
	if r.left == 0 {
		return Header{}, nil, r.finish()
	}
	if _, err := io.ReadFull(r.events, r.header[:]); err != nil {
		return Header{}, nil, r.fail()
	}
	var h Header
	h.read(r.header[:])
	if h.Size < HeaderSize || uint64(h.Size) > min(r.left, maxEventSize) || h.Type == PayloadEvent {
		return Header{}, nil, r.fail()
	}
	var err error
	if r.body, err = appendRead(r.body, r.events, int(h.Size-HeaderSize)); err != nil {
		return Header{}, nil, r.fail()
	}
	r.left -= uint64(h.Size)
	return h, r.body, nil
}

// finish checks that a wrong size has not hidden any events.
func (r *PayloadReader) finish() error {
	if r.events != nil {
		if surplus, _ := r.events.Read(r.header[:1]); surplus > 0 {
			return r.fail()
		}
	}
	r.release()
	return io.EOF
}

// fail does not wrap the reader's error, which may be io.EOF.
func (r *PayloadReader) fail() error {
	r.release()
	return fmt.Errorf("damaged %s event: %w", PayloadEvent, errInflate)
}

func (r *PayloadReader) release() {
	r.events, r.left = nil, 0
	r.payload.Reset(nil)
}

// Close frees the reader's memory. It may be Reset again.
func (r *PayloadReader) Close() {
	if r.zstd != nil {
		r.zstd.Close()
	}
	*r = PayloadReader{}
}
