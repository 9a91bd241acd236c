package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/internal/segment"
)

// drainBytes is how much of the queue goes into one commit. Being many times a
// batch of a source that keeps up is what lets draining outrun it.
const drainBytes = 8 << 20

// drain empties the queue into Kafka, and then makes the way direct again.
func (f *fallback) drain() {
	for done := false; !done; {
		err := f.retry.Retry(f.ctx, "draining the fallback", func(ctx context.Context) (err error) {
			done, err = f.drainOnce(ctx)
			return f.observe(err)
		})
		if f.ctx.Err() != nil {
			return
		}
		if err != nil {
			f.update(func() { f.failure = err })
			if f.env.Fail != nil {
				f.env.Fail(err)
			}
			return
		}
	}
}

func (f *fallback) drainOnce(ctx context.Context) (done bool, err error) {
	if _, err := f.writer.connect(ctx); err != nil {
		f.writer.goOnUnconnected()
		return false, err
	}
	f.update(func() { f.outage = nil })
	size := drainBytes
	if f.writer.overlapping() {
		size = 1 // batch by batch, to meet Kafka's checkpoint if it is one of theirs
	}
	batch, err := f.queue.Next(size)
	switch {
	case errors.Is(err, segment.ErrDamaged):
		return false, sinks.Fatal(fmt.Errorf("reading the fallback: %w", err))
	case err != nil:
		return false, fmt.Errorf("reading the fallback: %w", err)
	case batch == nil:
		return f.finish(), nil
	}
	earned := weight(batch) / 2
	last := same(batch.Checkpoint, f.queue.Tail())
	if err := f.retry.Send(ctx, batch); err != nil {
		return false, err
	}
	if err := f.queue.Drained(); err != nil {
		return false, fmt.Errorf("freeing the fallback: %w", err)
	}
	f.update(func() {
		if !f.paced || last {
			f.credit = 0
		}
		if f.paced = true; !last {
			f.credit = min(f.credit+earned, drainBytes)
		}
	})
	return false, nil
}

// observe lets appends run free while the drainer is held up.
func (f *fallback) observe(err error) error {
	if err != nil {
		f.update(func() { f.paced, f.outage = false, err })
	}
	return err
}

// finish makes the way direct, unless a batch has just joined the queue.
func (f *fallback) finish() bool {
	f.appending.Lock()
	defer f.appending.Unlock()
	if f.queue.Tail() != nil {
		return false
	}
	f.update(func() { f.queueing, f.paced, f.outage = false, false, nil })
	f.env.Log.Info("the fallback is empty: sending to Kafka directly")
	return true
}
