package pipeline

import (
	"context"
	"sync/atomic"
	"time"
)

// budget bounds the bytes between one producer and the stages after it.
//
// The producer waits for room first and charges afterwards, unlike with a
// semaphore, because a size is known only once an event has been read or a run
// encoded. So the limit is passed by what is in hand, and anything larger than
// the limit gets through, with nothing after it until it is gone.
type budget struct {
	limit   int64
	used    atomic.Int64
	freed   chan struct{}
	blocked *atomic.Int64
}

func newBudget(limit int64, blocked *atomic.Int64) *budget {
	return &budget{limit: limit, freed: make(chan struct{}, 1), blocked: blocked}
}

// wait returns once there is room, or ctx has ended.
func (b *budget) wait(ctx context.Context) error {
	for b.used.Load() >= b.limit && ctx.Err() == nil {
		start := time.Now()
		select {
		case <-b.freed:
		case <-ctx.Done():
		case <-time.After(time.Second): // keeps the blocked time current
		}
		addSince(b.blocked, start)
	}
	return ctx.Err()
}

func (b *budget) charge(bytes int64) { b.used.Add(bytes) }

func (b *budget) refund(bytes int64) {
	b.used.Add(-bytes)
	select {
	case b.freed <- struct{}{}:
	default:
	}
}

// spares keeps used things for reuse. A sync.Pool would drop them at each
// garbage collection, and growing them again would cause the next.
type spares[T any] chan *T

func (s spares[T]) get() *T {
	select {
	case thing := <-s:
		return thing
	default:
		return nil
	}
}

func (s spares[T]) put(thing *T) (kept bool) {
	select {
	case s <- thing:
		return true
	default:
		return false
	}
}
