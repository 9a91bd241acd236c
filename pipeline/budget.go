package pipeline

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// budget bounds the bytes between a producer and the stages after it.
//
// Unlike a semaphore, it grants a request of any size as long as usage is below the
// limit. So usage can exceed the limit by one request. A request larger than the limit
// also gets through, and blocks all others until it is released.
//
// Only the last stage releases bytes, and it needs its input in order. So the work that
// it is waiting for is favoured, and is granted regardless of the limit. That rules out
// a deadlock. It adds at most one batch, because the last stage collects no more than
// that before it sends.
type budget struct {
	limit int64
	// Usage beyond own is borrowed from pool. Without a pool, own is the limit.
	own     int64
	pool    *Pool
	blocked *atomic.Int64

	mu   sync.Mutex
	used int64
	// window is the part of the limit that may be used so far. See open.
	window   int64
	favoured *part
	// changed is closed when there may be room. It is nil while nobody waits.
	changed chan struct{}
}

func newBudget(limit int64, blocked *atomic.Int64) *budget {
	return &budget{limit: limit, own: limit, window: limit, blocked: blocked}
}

// wait returns once there is room, or ctx has ended. It is for a producer that learns
// the size only afterwards.
func (b *budget) wait(ctx context.Context) error { return b.take(ctx, 0, nil, b.blocked) }

// take waits until there is room or p is favoured, and charges the bytes. It fails
// only when ctx has ended, and adds the time that it waits to blocked.
func (b *budget) take(ctx context.Context, bytes int64, p *part, blocked *atomic.Int64) error {
	for ctx.Err() == nil {
		changed := b.try(bytes, p)
		if changed == nil {
			return nil
		}
		start := time.Now()
		select {
		case <-changed:
		case <-ctx.Done():
		case <-time.After(time.Second): // keeps the blocked-time metric current
		}
		addSince(blocked, start)
	}
	return ctx.Err()
}

// try charges the bytes and returns nil, or returns a channel to wait on.
func (b *budget) try(bytes int64, p *part) <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	hasRoom := b.used < b.window && (b.used < b.own || !b.pool.exhausted())
	if hasRoom || p != nil && p == b.favoured {
		if p == b.favoured && p == unparsed {
			b.favoured = nil // the store waits for only one run, and may be slow to notice its arrival
		}
		b.add(bytes)
		return nil
	}
	if b.changed == nil {
		b.changed = make(chan struct{})
	}
	return b.changed
}

func (b *budget) charge(bytes int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.add(bytes)
}

func (b *budget) refund(bytes int64) { b.charge(-bytes) }

// open doubles the window, and is called after each Send. A sink packs no records until it
// knows their topics. So a stream that began with the whole limit would fill it with
// buffers sized for unpacked records.
func (b *budget) open() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.window = min(2*b.window, b.limit)
}

// unused returns what is left of the limit.
func (b *budget) unused() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.limit - b.used
}

// favour sets the part that the last stage is waiting for. Nil means none.
func (b *budget) favour(p *part) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.favoured = p
	if p != nil {
		b.wake()
	}
}

// close returns all unrefunded bytes to the pool. Call it after all stages have ended.
func (b *budget) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.add(-b.used)
}

func (b *budget) add(bytes int64) {
	if b.pool != nil {
		b.pool.lent.Add(max(b.used+bytes, b.own) - max(b.used, b.own))
	}
	b.used += bytes
	if bytes < 0 {
		b.wake()
	}
}

func (b *budget) wake() {
	if b.changed != nil {
		close(b.changed)
		b.changed = nil
	}
}
