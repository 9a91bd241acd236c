package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/internal/segment"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/layout"
)

// fallback stands between Send and the writer. Either batches go straight through
// and the queue is empty, or all of them join the queue and only the drainer uses
// the writer. So order holds, and only the drainer, on finding the queue empty
// under mu, can end the second state.
//
// Left alone, a busy source would keep the queue from ever being empty. So while
// Kafka takes what is drained, appends are paced to half of it, and once the
// drainer has seen the tail they wait for the way to be direct again.
type fallback struct {
	*sink
	writer *writer
	retry  *sinks.AbstractSender // the drainer's loop, which never misses for an outage
	ctx    context.Context       // ends when the sender stops

	drainer sync.WaitGroup

	appending sync.Mutex // held while the queue's tail or queueing changes, and taken before mu
	tail      *change.Checkpoint
	stale     bool // an append failed, and may have left its batch on disk

	mu       sync.Mutex
	queue    *segment.Queue // set once, before any Send
	queueing bool
	paced    bool
	credit   int           // the bytes that may be appended while paced
	outage   error         // why the drainer does not get on
	failure  error         // why it has ended
	changed  chan struct{} // closed and replaced when any of these changes
}

func newFallback(ctx context.Context, s *sink, w *writer) *fallback {
	f := &fallback{sink: s, writer: w, ctx: ctx, changed: make(chan struct{})}
	settings := s.config.Settings
	settings.CanMissEvent = false // a refusal brings its own verdict
	f.retry = sinks.NewAbstractSender(settings, s.env, func(ctx context.Context, batch *change.Batch) error {
		return f.observe(f.write(ctx, batch))
	})
	return f
}

// open opens the queue even if the fallback is off, as it may hold batches from before.
func (f *fallback) open() error {
	f.appending.Lock()
	defer f.appending.Unlock()
	if f.ctx.Err() != nil {
		return sinks.ErrStopped
	}
	queue, err := segment.OpenQueue(f.fallbackDir(), "state topic "+f.state.Name, int64(f.config.Fallback.MaxSize))
	if err != nil {
		return fmt.Errorf("opening the fallback: %w", err)
	}
	f.update(func() { f.queue = queue })
	return nil
}

func (f *fallback) enabled() bool { return f.config.Fallback.MaxSize > 0 }

func (f *fallback) update(edit func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	edit()
	close(f.changed)
	f.changed = make(chan struct{})
}

// await returns once holds does, which runs under mu, or the drainer has failed.
func (f *fallback) await(ctx context.Context, holds func() bool) error {
	for {
		f.mu.Lock()
		done, failure, changed := holds(), f.failure, f.changed
		f.mu.Unlock()
		if done || failure != nil {
			return failure
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-f.ctx.Done():
			return sinks.ErrStopped
		}
	}
}

// send is the sender's single attempt.
func (f *fallback) send(ctx context.Context, batch *change.Batch) error {
	for {
		var paced bool
		err := f.await(ctx, func() bool {
			paced = f.paced
			return !f.paced || f.credit > 0
		})
		if err != nil {
			return err
		}
		queued, err := f.enqueue(batch)
		switch {
		case !queued && err == nil:
			return f.write(ctx, batch)
		case !paced || !errors.Is(err, segment.ErrFull):
			return err
		}
		f.update(func() { f.credit = 0 }) // room is being made, so a full queue is no failure
	}
}

// write is one attempt at Kafka.
func (f *fallback) write(ctx context.Context, batch *change.Batch) error {
	if err := f.writer.checkSeqRises(batch); err != nil {
		return err
	}
	return f.writer.send(ctx, batch)
}

// enqueue appends a batch if that is the way that batches take now.
func (f *fallback) enqueue(batch *change.Batch) (queued bool, err error) {
	f.appending.Lock()
	defer f.appending.Unlock()
	if !f.queueing { // written under both locks
		if err := f.clearStale(); err != nil {
			f.env.Log.Warn("the fallback cannot be tidied", "error", err)
		}
		return false, nil
	}
	if err := f.append(batch); err != nil {
		return false, err
	}
	f.update(func() { f.credit -= weight(batch) })
	return true, nil
}

func (f *fallback) append(batch *change.Batch) error {
	if !f.enabled() {
		return fmt.Errorf("%w: fallback.max_size is 0", segment.ErrFull)
	}
	err := f.queue.Append(f.tail, batch)
	if err == nil {
		f.tail = batch.Checkpoint
	}
	f.stale = err != nil && (f.stale || !errors.Is(err, segment.ErrFull))
	return err
}

func (f *fallback) clearStale() (err error) {
	if f.stale {
		err = f.queue.Clear()
		f.stale = err != nil
	}
	return err
}

// divert begins the queue with a batch that Kafka did not take.
func (f *fallback) divert(_ context.Context, batch *change.Batch, cause error) (taken bool, err error) {
	f.appending.Lock()
	defer f.appending.Unlock()
	if f.queueing || f.queue == nil || !f.enabled() || errors.Is(cause, segment.ErrFull) {
		return false, nil
	}
	if err := f.clearStale(); err != nil {
		return false, err
	}
	if f.tail = f.writer.reached(); same(f.tail, batch.Checkpoint) {
		return true, nil // an append that failed had landed, and has been drained
	}
	if err := f.append(batch); err != nil {
		return false, err
	}
	f.env.Log.Warn("Kafka is away: writing to the fallback", "dir", f.fallbackDir(), "error", cause)
	f.startDrainer(cause)
	return true, nil
}

// resume sends batches that continue from tail through the queue from the start.
func (f *fallback) resume(tail *change.Checkpoint, cause error) {
	f.appending.Lock()
	defer f.appending.Unlock()
	f.tail = tail
	f.startDrainer(cause)
}

func (f *fallback) startDrainer(cause error) {
	f.update(func() { f.queueing, f.outage = true, cause })
	if f.ctx.Err() == nil {
		f.drainer.Go(f.drain)
	}
}

// flush waits until the queue has been drained.
func (f *fallback) flush(ctx context.Context) error {
	return f.await(ctx, func() bool { return !f.queueing })
}

func (f *fallback) status() (size int64, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.queue != nil {
		size = f.queue.Size()
	}
	if f.failure != nil {
		return size, f.failure
	}
	return size, f.outage
}

// close follows the end of f.ctx.
func (f *fallback) close() error {
	f.appending.Lock() // no drainer starts after this
	queue := f.queue
	f.appending.Unlock()
	f.drainer.Wait()
	if queue == nil {
		return nil
	}
	return queue.Close()
}

// weight is roughly what a batch takes in the queue.
func weight(batch *change.Batch) int {
	const line = 200
	size := line
	for i := range batch.Records {
		size += line + layout.RecordSize(&batch.Records[i])
	}
	return size
}
