package snapshot

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/backoff"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// worker runs a Copier's tasks, one table at a time. After any error it restarts from the cursors,
// which never pass a row that is not in the stream.
type worker struct {
	*Copier
	ctx     context.Context
	merger  *pipeline.Merger
	buffers chan []byte
	limiter limiter
	source  origin
	replica *fromReplica // or nil
	// caughtUp is true if the last task has just ended with a chunk, whose End the stream has
	// passed.
	caughtUp bool

	// These describe the current table, across attempts.
	from     origin
	table    *change.Table
	keyset   Keyset
	size     chunkSize
	setbacks int // since the last chunk that was merged
}

const (
	// failureTries is how many times an error must occur, with no DDL to explain it, before it
	// counts as permanent.
	failureTries = 3
	// warnEvery is the number of setbacks between two warnings.
	warnEvery = 20
	// failedResyncRest is how long a table's copy after DDL waits once it has failed.
	failedResyncRest = 30 * time.Second
)

func newWorker(ctx context.Context, c *Copier, merger *pipeline.Merger) *worker {
	w := &worker{
		Copier: c, ctx: ctx, merger: merger, limiter: limiter{rate: c.MaxRowsPerSecond},
		buffers: make(chan []byte, c.Readers+2), source: fromSource{c.conns},
	}
	if c.Replica != nil {
		w.replica = newFromReplica(ctx, c, merger)
	}
	return w
}

// idle releases the resources that only a running snapshot needs.
func (w *worker) idle() {
	w.conns.hangUp()
	w.caughtUp = false
	if w.replica != nil {
		w.replica.conns.hangUp()
		_ = w.merger.DropJournal(w.ctx, nil) // fails only when ctx has ended
	}
}

func (w *worker) run() error {
	for failures := 0; w.ctx.Err() == nil; {
		t := w.nextTask()
		if t == nil {
			w.idle()
			select {
			case <-w.changed:
			case <-w.ctx.Done():
			}
			continue
		}
		if time.Now().Before(t.due) {
			w.rest(t)
			continue
		}
		before, start := w.table, time.Now()
		err := w.do(t)
		if reason, waits := errors.AsType[waitError](err); waits {
			err = w.postpone(t, string(reason), time.Now().Add(restAfter(time.Since(start))))
		} else if wait, waits := errors.AsType[*replicaWait](err); waits && w.ctx.Err() == nil {
			err = w.waitForReplica(t, wait)
		}
		if err == nil || w.ctx.Err() != nil {
			failures, w.setbacks = 0, 0
			continue
		}
		if w.table != before {
			failures = 0
		}
		if !errors.Is(err, pipeline.ErrStale) && !errors.Is(err, errTooLarge) && !mysqlconn.IsLost(err) {
			failures++
			if failures == failureTries {
				failures = 0
				if t.First {
					return fmt.Errorf("snapshot of %s: %w", t.Table, err)
				}
				w.fail(t, err)
			}
		}
		w.setbacks++
		if w.setbacks%warnEvery == 0 {
			w.Log.Warn("the snapshot makes no progress; still trying", "table", t.Table, "tries", w.setbacks, "cause", err)
		}
		backoff.Sleep(w.ctx, min(time.Duration(w.setbacks)*10*time.Millisecond, time.Second))
	}
	return w.ctx.Err()
}

// fail gives a requested job up, and has a resync wait. Either fails only when ctx has ended.
func (w *worker) fail(t *task, err error) {
	if t.IsResync() {
		_ = w.postpone(t, err.Error(), time.Now().Add(failedResyncRest))
		return
	}
	w.Log.Error("snapshot failed", "job", t.ID, "table", t.Table, "error", err)
	_ = w.update(w.ctx, w.merger, nil, func() { w.giveUp(t, err) })
}

func (w *worker) do(t *task) (err error) {
	read := w.copyTable
	w.from = w.source
	if w.replica != nil && t.Keys == nil {
		w.from, read = w.replica, w.copyFromReplica
	}
	// Catch up first, so that the stream's table definition matches the server's. This only saves
	// an attempt: DDL that the stream has not read yet invalidates the chunk before it is merged.
	var end *change.Checkpoint
	if !w.caughtUp {
		if end, err = w.from.binlogEnd(); err != nil {
			return err
		}
	}
	w.caughtUp = false
	window, err := w.merger.Open(w.ctx, t.Table, end)
	if err != nil {
		return err
	}
	if window == nil {
		return w.update(w.ctx, w.merger, nil, func() {})
	}
	window.Close()
	if table := window.Table(); table != w.table {
		w.table, w.size = table, newChunkSize(w.Options, len(table.Columns))
	}
	err = read(t, window.Selection)
	w.caughtUp = err == nil && len(w.table.Key) > 0 // a table with no key reads its End before its rows
	return err
}

func (w *worker) copyTable(t *task, selection pipeline.Selection) error {
	if t.Keys == nil && len(w.table.Key) > 0 {
		if tried, err := w.copyIfSmall(t, selection); tried || err != nil {
			return err
		}
	}
	err := w.from.with(func(conn *mysqlconn.Conn) (err error) {
		w.keyset, err = ReadKeyset(w.Server, conn, w.table)
		if err == nil && t.Estimate == 0 && t.Keys == nil {
			t.Estimate, err = estimate(conn, t.Table)
		}
		return err
	})
	if err != nil {
		return err
	}
	switch {
	case t.Keys != nil:
		return w.copyKeys(t)
	case len(w.table.Key) == 0:
		return w.copyKeyless(t)
	}
	return w.copyKeyed(t)
}

// limiter limits reads to rate rows per second. A rate of 0 means no limit.
type limiter struct {
	rate int
	next time.Time
}

// wait blocks until the previous rows have used up their time, and then accounts for these.
func (l *limiter) wait(ctx context.Context, rows int) {
	if l.rate == 0 {
		return
	}
	backoff.Sleep(ctx, time.Until(l.next))
	l.next = time.Now().Add(time.Duration(rows) * time.Second / time.Duration(l.rate))
}
