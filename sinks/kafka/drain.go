package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/millrace-cdc/millrace/sinks/kafka/internal/delivery"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/spool"
)

// errRefusedAmongMerged stops retrying a merged batch, so that the stored batches
// before the refused record can be delivered one by one.
var errRefusedAmongMerged = errors.New("a record was refused in a commit of several merged batches")

// queueing reports whether batches go through the fallback.
func queueing(core *delivery.Core) bool {
	return core.Mode() == delivery.Spooling || core.Mode() == delivery.Draining
}

// run is the drainer goroutine. It drains the queue into Kafka whenever the queue is in
// use. If the queue is not empty at startup, run connects first, and Start waits for
// that.
func (f *fallback) run(queue *spool.Queue, filled bool) {
	var err error
	if filled {
		err = f.retry.Retry(f.running, "connecting to Kafka", f.writer.connect)
	}
	for err == nil {
		if f.ledger.await(f.running, queueing) != nil {
			return // whoever stopped the sender reports why
		}
		err = f.retry.Retry(f.running, "draining the fallback", func(ctx context.Context) error {
			err := f.drainOnce(ctx, queue)
			if err != nil {
				f.pace.Release()
			}
			return f.ledger.attempted(err)
		})
	}
	if f.running.Err() != nil {
		return
	}
	f.ledger.stop(err)
	f.pace.Release()
	if f.sink.env.Fail != nil {
		f.sink.env.Fail(err)
	}
}

func (f *fallback) drainOnce(ctx context.Context, queue *spool.Queue) error {
	if err := f.writer.connect(ctx); err != nil {
		return err
	}
	size, base := 1, queue.Base()
	f.merged = (f.singlyUntil == 0 || base != nil && base.Seq >= f.singlyUntil) &&
		decide(f.ledger, func(core *delivery.Core) bool { return core.MayMerge(base) })
	if f.merged {
		size = int(min(cmp.Or(f.sink.txn.Pace.CommitLimit(), spool.DrainBytes), spool.DrainBytes))
	}
	batch, err := queue.Next(size)
	if err != nil {
		return f.sink.unreadableFallback(fmt.Errorf("reading the fallback: %w", err))
	}
	if batch == nil {
		f.finish(queue)
		return nil
	}
	weight, last := spool.Weight(batch), batch.Checkpoint.Seq == queue.Tail().Seq
	if err := f.retry.Send(ctx, batch); errors.Is(err, errRefusedAmongMerged) {
		f.singlyUntil = batch.Checkpoint.Seq
		queue.Reread()
		return nil
	} else if err != nil {
		return err
	}
	if err := queue.Drained(); err != nil {
		return fmt.Errorf("removing delivered batches from the fallback: %w", err)
	}
	f.pace.Drained(weight, last)
	return nil
}

// finish switches to Direct mode, unless a batch has just been appended to the queue.
func (f *fallback) finish(queue *spool.Queue) {
	f.appending.Lock()
	defer f.appending.Unlock()
	if queue.Tail() == nil {
		f.ledger.update((*delivery.Core).Emptied)
		f.pace.Release()
		f.sink.env.Log.Info("the fallback is empty: sending to Kafka directly")
	}
}
