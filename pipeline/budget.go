package pipeline

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// budget bounds the bytes between a producer and the stages after it.
//
// There is room as long as less than the limit is used, whatever the size that is
// asked for, unlike with a semaphore. So the limit is passed by one request, and
// anything larger than the limit gets through, with nothing after it until it is gone.
//
// Only the last stage makes room, and it needs its input in order. So the work that
// it waits for is favoured, and gets room regardless. That rules out a deadlock, and
// adds no more than the last stage collects before it stops asking: one batch.
type budget struct {
	limit int64
	// What is used beyond own is borrowed from pool. Without a pool, own is the limit.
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

// wait returns once there is room, or ctx has ended. It serves a producer that
// knows a size only afterwards.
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
		case <-time.After(time.Second): // keeps the blocked time current
		}
		addSince(blocked, start)
	}
	return ctx.Err()
}

// try charges the bytes and returns nil, or returns what to wait for.
func (b *budget) try(bytes int64, p *part) <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	hasRoom := b.used < b.window && (b.used < b.own || !b.pool.exhausted())
	if hasRoom || p != nil && p == b.favoured {
		if p == b.favoured && p == unparsed {
			b.favoured = nil // the store waits for one run, and may be slow to notice that it has come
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

// open doubles the window, and follows each Send. A sink packs no records until it has met
// their topics, so a stream that began with the whole limit would fill it with buffers
// of the wrong shape.
func (b *budget) open() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.window = min(2*b.window, b.limit)
}

// unused is what is left of the limit.
func (b *budget) unused() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.limit - b.used
}

// favour names the part that the last stage waits for, or none.
func (b *budget) favour(p *part) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.favoured = p; p != nil {
		b.wake()
	}
}

// close returns to the pool what was never refunded. It follows the end of all stages.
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
