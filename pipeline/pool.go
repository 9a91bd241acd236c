package pipeline

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// A Pool is the memory that several streams share. Each stream still stays within its
// Config.Buffer. The pool has three parts:
//
//   - Half is divided evenly. A stream needs only its share to make progress, so
//     streams that are stuck cannot starve it.
//   - A quarter is lent to whichever streams are busy.
//   - A quarter is a reserve for transactions that fit in a batch, but not in what
//     their stream has been lent. Streams take turns using it. They split such a
//     transaction only if every stream that holds the reserve is stuck.
//
// Deprecated: Exported only for Millrace's own packages.
type Pool struct {
	half, quarter int64
	share, lent   atomic.Int64

	reserve *semaphore.Weighted
	// turned is when part of the reserve was last taken or returned, in Unix nanoseconds.
	turned atomic.Int64
}

const (
	// minShare is a stream's minimum share, however many streams there are.
	minShare = 256 << 10
	// reservePatience is how long the reserve may be held by the same streams before it counts as
	// stuck.
	reservePatience = 5 * time.Second
)

// NewPool returns a pool of size bytes for the given maximum number of concurrent streams.
//
// Deprecated: Exported only for Millrace's own packages.
func NewPool(size int64, streams int) *Pool {
	p := &Pool{half: size / 2, quarter: size / 4, reserve: semaphore.NewWeighted(size / 4)}
	p.Divide(streams)
	return p
}

// Divide changes the number of streams. A running pipeline keeps its current share.
func (p *Pool) Divide(streams int) { p.share.Store(max(p.half/int64(max(streams, 1)), minShare)) }

// Share returns how much of its buffer a stream is guaranteed. With a nil Pool, that is all of it.
func (p *Pool) Share(buffer int64) int64 {
	if p == nil {
		return buffer
	}
	return min(buffer, p.share.Load())
}

// exhausted reports whether there is no more to lend.
func (p *Pool) exhausted() bool { return p != nil && p.lent.Load() >= p.quarter }

// takeReserve waits for its turn, takes up to bytes from the reserve, and returns the
// amount. It returns 0 if the reserve is stuck or ctx has ended.
func (p *Pool) takeReserve(ctx context.Context, bytes int64) int64 {
	bytes = min(bytes, p.quarter)
	for taken := p.reserve.TryAcquire(bytes); !taken; {
		patience := reservePatience - time.Since(time.Unix(0, p.turned.Load()))
		if patience <= 0 || ctx.Err() != nil {
			return 0
		}
		waiting, cancel := context.WithTimeout(ctx, patience)
		taken = p.reserve.Acquire(waiting, bytes) == nil
		cancel()
	}
	p.turned.Store(time.Now().UnixNano())
	return bytes
}

func (p *Pool) returnReserve(bytes int64) {
	p.turned.Store(time.Now().UnixNano())
	p.reserve.Release(bytes)
}
