package pipeline

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// A Pool is the memory that several streams share. Each still keeps within its
// Config.Buffer. The pool has three divisions:
//
//   - Half is divided evenly. A stream needs no more than its share to go on, so
//     streams that are stuck cannot starve it.
//   - A quarter is lent to whichever streams are busy.
//   - A quarter is a reserve for transactions that fit a batch and do not fit what
//     their stream has been lent. Streams take turns at it, and split such a
//     transaction only if all who hold the reserve are stuck.
type Pool struct {
	half, quarter int64
	share, lent   atomic.Int64

	reserve *semaphore.Weighted
	// turned is when some of the reserve last changed hands, in Unix nanoseconds.
	turned atomic.Int64
}

const (
	// minShare is what a stream gets however many there are.
	minShare = 256 << 10
	// reservePatience is how long the reserve may stay in the same hands before it counts as stuck.
	reservePatience = 5 * time.Second
)

// NewPool returns a pool of size bytes for up to so many streams at a time.
func NewPool(size int64, streams int) *Pool {
	p := &Pool{half: size / 2, quarter: size / 4, reserve: semaphore.NewWeighted(size / 4)}
	p.Divide(streams)
	return p
}

// Divide changes the number of streams. A pipeline that runs keeps the share that it has.
func (p *Pool) Divide(streams int) { p.share.Store(max(p.half/int64(max(streams, 1)), minShare)) }

// Share returns how much of its buffer a stream can count on. With a nil Pool that is all.
func (p *Pool) Share(buffer int64) int64 {
	if p == nil {
		return buffer
	}
	return min(buffer, p.share.Load())
}

// exhausted reports whether there is no more to lend.
func (p *Pool) exhausted() bool { return p != nil && p.lent.Load() >= p.quarter }

// takeReserve waits for its turn at up to so many bytes, and returns how many it
// got. That is none if the reserve is stuck or ctx has ended.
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
