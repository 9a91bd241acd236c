package kafka

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/delivery"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/spool"
)

// saveDelay is how far the local checkpoint may lag behind Kafka's.
const saveDelay = time.Second

var errNotYetReached = errors.New("the fallback holds changes, and Kafka has not been reached yet")

// ledger shares the delivery core between a sender's goroutines, and saves its local
// checkpoint. No I/O is done under mu.
type ledger struct {
	log *slog.Logger

	saving sync.Mutex // held while the file is written, and taken before mu
	file   *spool.CheckpointFile
	closed bool

	mu      sync.Mutex
	core    *delivery.Core
	outage  error         // why the last attempt at Kafka failed
	failure error         // why the sender stopped
	changed chan struct{} // closed at the next update; nil if nobody waits
	timer   *time.Timer   // not nil while a save is due
	// committed is set by the first commit, which is saved at once.
	committed bool
}

func newLedger(dir string, log *slog.Logger) *ledger {
	core := delivery.New(delivery.Options{}, delivery.Disk{})
	return &ledger{log: log, file: spool.NewCheckpointFile(dir), core: core, outage: errNotYetReached}
}

func (l *ledger) load() (delivery.Local, error) {
	l.saving.Lock()
	defer l.saving.Unlock()
	return l.file.Load()
}

func (l *ledger) begin(options delivery.Options, disk delivery.Disk) {
	l.update(func(core *delivery.Core) { *core = *delivery.New(options, disk) })
}

// update calls use with the core locked, to make a decision or report an outcome.
func (l *ledger) update(use func(*delivery.Core)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	use(l.core)
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

// decide returns the core's answer to one question.
func decide[T any](l *ledger, ask func(*delivery.Core) T) T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return ask(l.core)
}

func (l *ledger) mode() delivery.Mode { return decide(l, (*delivery.Core).Mode) }

// await waits until holds returns true. If the sender stops first, it returns the reason.
func (l *ledger) await(ctx context.Context, holds func(*delivery.Core) bool) error {
	for {
		l.mu.Lock()
		if l.changed == nil {
			l.changed = make(chan struct{})
		}
		done, failure, changed := holds(l.core), l.failure, l.changed
		l.mu.Unlock()
		if done || failure != nil {
			return failure
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// attempted records the result of an attempt to write to Kafka, and returns err.
func (l *ledger) attempted(err error) error {
	if err != nil {
		l.update(func(core *delivery.Core) {
			core.Failed()
			l.outage = err
		})
	}
	return err
}

// stop enters Stopped mode. Only the first reason is kept.
func (l *ledger) stop(reason error) {
	l.update(func(core *delivery.Core) {
		core.Stop()
		l.failure = cmp.Or(l.failure, reason)
	})
}

// stopped returns the reason given to stop, if any.
func (l *ledger) stopped() error {
	return decide(l, func(*delivery.Core) error { return l.failure })
}

// trouble returns why changes that Send accepts are not reaching Kafka.
func (l *ledger) trouble() error {
	return decide(l, func(core *delivery.Core) error {
		if core.Mode() == delivery.Spooling {
			return l.outage
		}
		return l.failure
	})
}

// commit records a commit. The first commit is saved at once, later ones within saveDelay.
func (l *ledger) commit() {
	var first bool
	l.update(func(core *delivery.Core) {
		core.Committed()
		first, l.committed = !l.committed, true
		if !first && l.timer == nil {
			l.timer = time.AfterFunc(saveDelay, l.saveOrWarn)
		}
	})
	if first {
		l.saveOrWarn()
	}
}

// saveOrWarn only logs an error, so that a full disk does not stop delivery while Kafka is available.
func (l *ledger) saveOrWarn() {
	if err := l.save(); err != nil && !errors.Is(err, sinks.ErrStopped) {
		l.log.Warn("cannot save the local copy of the checkpoint, so it is falling behind", "error", err)
	}
}

func (l *ledger) save() error {
	l.saving.Lock()
	defer l.saving.Unlock()
	if l.closed {
		return sinks.ErrStopped
	}
	local := decide(l, func(core *delivery.Core) delivery.Local {
		if l.timer != nil {
			l.timer.Stop()
			l.timer = nil
		}
		return core.Saving()
	})
	if err := l.file.Save(local); err != nil {
		return err
	}
	l.update(func(core *delivery.Core) { core.Saved(local) })
	return nil
}

// close must be called after the last attempt. It saves Kafka's final checkpoint locally.
func (l *ledger) close() (err error) {
	l.stop(sinks.ErrStopped)
	if decide(l, func(*delivery.Core) bool { return l.committed }) {
		err = l.save()
	}
	l.saving.Lock()
	defer l.saving.Unlock()
	l.closed = true
	return err
}
