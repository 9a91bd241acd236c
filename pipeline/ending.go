package pipeline

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"
)

// stopGrace is how long a pipeline that is ending waits for another service.
const stopGrace = 10 * time.Second

// ending decides when each part of a pipeline stops. Intake ends first, so that the
// later stages can drain.
//
//	Reason                     encoders' waits    Sends
//	the source's end, Until    go on              go on
//	a lost source              end after grace    go on
//	a failed transaction       end after grace    go on
//	a stop                     end                end after grace
//	a failed Send or Copier    end                end after grace
//
// Sends continue after a failed transaction because the checkpoint must reach that
// transaction, however slow the destination is. An encoder's wait does not continue,
// because nothing else bounds it.
type ending struct {
	// intake and waits both end with work, at the latest.
	work, intake, waits        context.Context
	abort, endIntake, endWaits context.CancelFunc
	stopping                   context.Context
	stop                       context.CancelFunc

	// overdue is Config.Overdue.
	overdue func(error)
	timers  sync.WaitGroup
	closed  chan struct{}

	mu      sync.Mutex
	failure error // the earliest failure in stream order
	seq     uint64
}

// afterAllRuns is the sequence number of a failure that belongs to no run.
const afterAllRuns = math.MaxUint64

func newEnding(ctx context.Context, overdue func(error)) *ending {
	e := &ending{overdue: overdue, closed: make(chan struct{})}
	e.work, e.abort = context.WithCancel(context.WithoutCancel(ctx))
	e.intake, e.endIntake = context.WithCancel(e.work)
	e.waits, e.endWaits = context.WithCancel(e.work)
	e.stopping, e.stop = context.WithCancel(ctx)
	e.timers.Go(func() {
		<-e.stopping.Done()
		e.endIntake()
		e.endWaits()
		e.afterGrace(e.abort)
	})
	return e
}

// afterGrace runs act after stopGrace, unless the pipeline has ended by then.
func (e *ending) afterGrace(act func()) {
	e.timers.Go(func() {
		select {
		case <-time.After(stopGrace):
			act()
		case <-e.closed:
		}
	})
}

// sourceLost reports that nothing more will be read, and that a new pipeline may follow.
func (e *ending) sourceLost() { e.afterGrace(e.endWaits) }

// fail reports that the stream cannot get past seq. Workers fail in any order, and only
// the earliest failure counts, because that is where the checkpoints will stop.
func (e *ending) fail(seq uint64, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.failure == nil {
		e.endIntake()
		e.afterGrace(func() {
			e.endWaits()
			e.reportOverdue(e.firstFailure())
		})
	}
	if e.failure == nil || seq < e.seq {
		e.failure, e.seq = err, seq
	}
}

// stopFor stops the pipeline once a sink has failed or the Copier has ended. The
// error may be nil.
func (e *ending) stopFor(err error) {
	e.stop()
	if err != nil {
		e.afterGrace(func() { e.reportOverdue(err) })
	}
}

func (e *ending) reportOverdue(err error) {
	if e.overdue != nil {
		e.overdue(err)
	}
}

func (e *ending) firstFailure() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.failure
}

// interrupted reports whether an encoder's error only means that its wait was cancelled.
func (e *ending) interrupted(err error) bool {
	return errors.Is(err, context.Canceled) && (e.waits.Err() != nil || e.stopping.Err() != nil)
}

// close must be called after all stages have ended.
func (e *ending) close() {
	close(e.closed)
	e.stop()
	e.abort()
	e.timers.Wait()
}
