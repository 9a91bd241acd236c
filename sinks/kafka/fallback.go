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
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/spool"
)

// fallback stands between Send and the writer. In the mode Direct, batches go
// straight through. Otherwise all of them join the queue, and only the drainer uses
// the writer. So order holds.
type fallback struct {
	sink   *sink
	ledger *ledger
	writer *writer
	retry  *sinks.AbstractSender // the drainer's loop, which never misses for an outage
	pace   spool.Pace

	running context.Context // ends when the sender stops
	drainer sync.WaitGroup

	// appending is held from the decision about a batch until it is appended, so that
	// the drainer cannot find the queue empty in between.
	appending sync.Mutex
	queue     atomic.Pointer[spool.Queue] // set once, before any Send
}

func newFallback(running context.Context, s *sink, w *writer) *fallback {
	f := &fallback{sink: s, ledger: w.ledger, writer: w, running: running}
	settings := s.config.Settings
	settings.CanMissEvent = false // a refusal brings its own verdict
	f.retry = sinks.NewAbstractSender(settings, s.env, func(ctx context.Context, batch *change.Batch) error {
		err := w.send(ctx, batch)
		if err != nil {
			f.pace.Release()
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

// send is the sender's single attempt. A batch that fails is unpacked, because the
// retry loop may divert it or miss some of its records.
func (f *fallback) send(ctx context.Context, batch *change.Batch) error {
	err := f.attempt(ctx, batch)
	if err != nil {
		batch.Unpack()
	}
	return err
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
		f.pace.Full() // room is being made, so a full queue is no failure
	}
}

// route appends a batch if that is the way that batches take now.
func (f *fallback) route(batch *change.Batch) (spooled bool, err error) {
	f.appending.Lock()
	defer f.appending.Unlock()
	queue := f.queue.Load()
	if queue == nil {
		return false, sinks.Fatal(errors.New("the sender has not been started"))
	}
	if step := decide(f.ledger, (*delivery.Core).Route); step.Action == delivery.Spool {
		return true, f.append(step, batch)
	}
	if err := queue.Tidy(); err != nil {
		f.sink.env.Log.Warn("the fallback cannot be tidied", "error", err)
	}
	return false, nil
}

// divert begins the queue with a batch that Kafka did not take.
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
	if err := f.append(step, batch); err != nil {
		return false, err
	}
	f.sink.env.Log.Warn("Kafka is away: writing to the fallback", "dir", f.sink.fallbackDir(), "error", cause)
	return true, nil
}

func (f *fallback) append(step delivery.Step, batch *change.Batch) error {
	batch.Unpack()
	if err := f.queue.Load().Append(step.From, batch); err != nil {
		return err
	}
	f.pace.Appended(batch)
	f.ledger.update(func(core *delivery.Core) { core.Spooled(batch.Checkpoint) })
	return nil
}

// close follows the end of f.running.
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
