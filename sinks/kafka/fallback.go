package kafka

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/internal/segment"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/delivery"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/layout"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/spool"
)

// fallback sits between Send and the writer. In Direct mode, batches go straight to the
// writer. In any other mode every batch is appended to the queue, and only the drainer
// uses the writer. This preserves order.
type fallback struct {
	sink   *sink
	ledger *ledger
	writer *writer
	retry  *sinks.AbstractSender // the drainer's retry loop, which never skips records because of an outage
	pace   spool.Pace

	running context.Context // ends when the sender stops
	drainer sync.WaitGroup
	// These fields belong to the drainer. merged is true if the batch being sent may combine
	// several stored batches. Stored batches up to Seq singlyUntil are sent one by one, because
	// Kafka refuses a record in one of them.
	merged      bool
	singlyUntil uint64

	// appending is held from the routing decision until the batch is appended, so that the
	// drainer cannot find the queue empty in between.
	appending sync.Mutex
	queue     atomic.Pointer[spool.Queue] // set once, before any Send
}

func newFallback(running context.Context, s *sink, w *writer) *fallback {
	f := &fallback{sink: s, ledger: w.ledger, writer: w, running: running}
	settings := s.config.Settings
	settings.CanMissEvent = false // a RefusedError says itself whether its records may be skipped
	f.retry = sinks.NewAbstractSender(settings, s.env, func(ctx context.Context, batch *change.Batch) error {
		err := w.send(ctx, batch)
		if err != nil {
			f.pace.Release()
		}
		if _, refused := errors.AsType[*sinks.RefusedError](err); refused && f.merged {
			return sinks.Fatal(errRefusedAmongMerged)
		}
		return err
	})
	return f
}

// open opens the queue, tells the core what is on disk, and starts the drainer.
func (f *fallback) open(options delivery.Options, local delivery.Local) (*spool.Queue, error) {
	f.appending.Lock()
	defer f.appending.Unlock()
	if f.running.Err() != nil {
		return nil, sinks.ErrStopped
	}
	queue, err := spool.OpenQueue(f.sink.fallbackDir(), "state topic "+f.sink.state.Name, f.sink.label(), int64(f.sink.config.Fallback.MaxSize))
	if err != nil {
		return nil, f.sink.unreadableFallback(err)
	}
	f.queue.Store(queue)
	f.ledger.begin(options, delivery.Disk{Local: local, Base: queue.Base(), Tail: queue.Tail()})
	filled := queue.Tail() != nil
	f.drainer.Go(func() { f.run(queue, filled) })
	return queue, nil
}

// send makes one attempt for the sender. It unpacks a batch that fails, because the
// retry loop may divert the batch or skip some of its records. A refused record must
// not hold back earlier transactions, so send asks the pipeline to deliver those first.
func (f *fallback) send(ctx context.Context, batch *change.Batch) error {
	err := f.attempt(ctx, batch)
	if err != nil {
		batch.Unpack()
	}
	if refused, ok := errors.AsType[*sinks.RefusedError](err); ok && len(refused.Records) > 0 {
		if cut := batch.CutBefore(refused.Records[0]); cut != nil {
			return sinks.Fatal(cut)
		}
	}
	return err
}

// cutBeforeOversize splits a batch so that a transaction with an oversize record starts
// a new stored batch. The queue has no checkpoints inside a stored batch, so the
// drainer could not otherwise stop right before that transaction.
func cutBeforeOversize(batch *change.Batch, limit int) error {
	batch.Unpack()
	for i := range batch.Records {
		if layout.RecordSize(&batch.Records[i]) > limit {
			if cut := batch.CutBefore(i); cut != nil {
				return sinks.Fatal(cut)
			}
		}
	}
	return nil
}

func (f *fallback) attempt(ctx context.Context, batch *change.Batch) error {
	for {
		paced, err := f.pace.Wait(ctx)
		if err := cmp.Or(f.ledger.stopped(), err); err != nil {
			return err
		}
		spooled, err := f.route(batch)
		if fast := f.sink.txn.Fast; fast != nil {
			fast.SetSpooling(spooled)
		}
		switch {
		case !spooled && err == nil:
			return f.writer.send(ctx, batch)
		case !paced || !errors.Is(err, segment.ErrFull):
			return err
		}
		f.pace.Full() // the drainer is freeing space, so a full queue is not a failure
	}
}

// route appends a batch to the queue if the current mode requires that.
func (f *fallback) route(batch *change.Batch) (spooled bool, err error) {
	f.appending.Lock()
	defer f.appending.Unlock()
	queue := f.queue.Load()
	if queue == nil {
		return false, sinks.Fatal(errors.New("the sender has not been started"))
	}
	if step := decide(f.ledger, (*delivery.Core).Route); step.Action == delivery.Spool {
		if err := cutBeforeOversize(batch, f.sink.topics.ConfiguredLimit()); err != nil {
			return true, err
		}
		return true, f.append(step, batch)
	}
	if err := queue.Tidy(); err != nil {
		f.sink.env.Log.Warn("cannot clean up the fallback", "error", err)
	}
	return false, nil
}

// divert starts using the queue, beginning with a batch that Kafka did not accept.
func (f *fallback) divert(_ context.Context, batch *change.Batch, cause error) (taken bool, err error) {
	f.appending.Lock()
	defer f.appending.Unlock()
	if f.ledger.mode() != delivery.Direct || !f.sink.spools() || errors.Is(cause, segment.ErrFull) {
		return false, nil
	}
	if err := f.queue.Load().Tidy(); err != nil {
		return false, err
	}
	step := decide(f.ledger, func(core *delivery.Core) delivery.Step { return core.Divert(batch.Checkpoint) })
	if step.Action == delivery.Skip {
		return true, nil
	}
	// A batch is known to be uncommitted only if it has a record above max_record_size.
	if err := cutBeforeOversize(batch, int(f.sink.topics.MaxRecordSize)); err != nil {
		return false, err
	}
	if err := f.append(step, batch); err != nil {
		return false, err
	}
	f.sink.env.Log.Warn("Kafka is unavailable: writing to the fallback", "dir", f.sink.fallbackDir(), "error", cause)
	return true, nil
}

// append requires an unpacked batch.
func (f *fallback) append(step delivery.Step, batch *change.Batch) error {
	if err := f.queue.Load().Append(step.From, batch); err != nil {
		return err
	}
	f.pace.Appended(batch)
	f.ledger.update(func(core *delivery.Core) { core.Spooled(batch.Checkpoint) })
	return nil
}

// close must be called after f.running has ended.
func (f *fallback) close() error {
	f.appending.Lock() // no drainer starts after this
	queue := f.queue.Load()
	f.appending.Unlock()
	f.drainer.Wait()
	if queue == nil {
		return nil
	}
	return queue.Close()
}
