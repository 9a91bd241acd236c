package binlog

import (
	"bytes"
	"errors"
	"hash/adler32"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/flate"

	"github.com/millrace-cdc/millrace/pipeline/internal/binlog/scalar"
)

// maxIdleBuffer is the most that a reusable buffer keeps once the large event
// or row that grew it has passed.
const maxIdleBuffer = 1 << 20

// recycle empties a buffer for reuse, or releases it if it is large.
func recycle(buffer []byte) []byte {
	if cap(buffer) > maxIdleBuffer {
		return nil
	}
	return buffer[:0]
}

// appendRead appends exactly size bytes of r. The size may be wrong, so dst grows only
// in proportion to what has really arrived.
func appendRead(dst []byte, r io.Reader, size int) ([]byte, error) {
	const firstStep = 64 << 10
	for size > 0 {
		start := len(dst)
		step := min(size, max(cap(dst)-start, 3*start, firstStep))
		dst = slices.Grow(dst, step)[:start+step]
		if _, err := io.ReadFull(r, dst[start:]); err != nil {
			return nil, err
		}
		size -= step
	}
	return dst, nil
}

var errInflate = errors.New("its compressed data is invalid")

// MariaDB starts compressed data with a byte that holds the method and the size
// of the big-endian length that follows.
const (
	methodMask     = 0xf0
	methodZlib     = 0x80
	withoutWrapper = 0x08 // only in columns
	lengthSizeMask = 0x07
)

// inflateEvent appends the content of the compressed part of a MariaDB event.
func inflateEvent(dst, src []byte) ([]byte, error) {
	if len(src) == 0 {
		return nil, errInflate
	}
	return inflate(dst, src, true)
}

// inflateColumn returns the content of a value of a COMPRESSED column. If it has
// to be inflated, it is appended to *scratch.
func inflateColumn(scratch *[]byte, src []byte) ([]byte, error) {
	switch {
	case len(src) == 0:
		return src, nil
	case src[0] == 0: // too short to be worth compressing
		return src[1:], nil
	}
	start := len(*scratch)
	grown, err := inflate(*scratch, src, src[0]&withoutWrapper == 0)
	if err != nil {
		return nil, err
	}
	*scratch = grown
	return grown[start:], nil
}

type inflater struct {
	source bytes.Reader
	flate  io.ReadCloser
	probe  [1]byte
}

var inflaters = sync.Pool{New: func() any {
	z := new(inflater)
	z.flate = flate.NewReader(&z.source)
	return z
}}

func inflate(dst, src []byte, wrapped bool) ([]byte, error) {
	c := cursor{rest: src[1:]}
	size := scalar.BigEndian(c.take(uint64(src[0] & lengthSizeMask)))
	if wrapped {
		c.take(2) // zlib's header
	}
	if c.failed || src[0]&methodMask != methodZlib || size > maxEventSize {
		return nil, errInflate
	}
	z := inflaters.Get().(*inflater)
	defer func() {
		z.source.Reset(nil)
		inflaters.Put(z)
	}()
	z.source.Reset(c.rest)
	if z.flate.(flate.Resetter).Reset(&z.source, nil) != nil {
		return nil, errInflate
	}
	start := len(dst)
	dst, err := appendRead(dst, z.flate, int(size))
	if err != nil {
		return nil, errInflate
	}
	if surplus, err := z.flate.Read(z.probe[:]); surplus > 0 || !errors.Is(err, io.EOF) {
		return nil, errInflate
	}
	if trailer := c.rest[max(0, len(c.rest)-adler32.Size):]; wrapped && scalar.BigEndian(trailer) != uint64(adler32.Checksum(dst[start:])) {
		return nil, errInflate
	}
	return dst, nil
}
