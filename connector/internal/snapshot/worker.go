package snapshot

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// worker does a Copier's tasks, one table at a time. Whatever goes wrong, it
// starts again from the cursors, which have passed only what is in the stream.
type worker struct {
	*Copier
	ctx     context.Context
	merger  *pipeline.Merger
	buffers chan []byte
	limiter limiter
	source  origin
	replica *fromReplica // or nil
	// caughtUp says that the last task has just ended with a chunk, whose End the stream has passed.
	caughtUp bool

	// These describe the table under way, across tries.
	from     origin
	table    *change.Table
	keyset   Keyset
	size     chunkSize
	setbacks int // since the last chunk that was merged
}

const (
	// failureTries is how often an error must recur, with no DDL to explain it, to be believed.
	failureTries = 3
	// warnEvery is the number of setbacks between two warnings.
	warnEvery = 20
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

// idle gives up what only a snapshot under way needs.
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
			if failures++; failures == failureTries {
				if failures = 0; t.First {
					return fmt.Errorf("snapshot of %s: %w", t.Table, err)
				}
				w.Log.Error("snapshot failed", "job", t.ID, "table", t.Table, "error", err)
				_ = w.update(w.ctx, w.merger, nil, func() { w.giveUp(t, err) }) // fails only when ctx has ended
			}
		}
		if w.setbacks++; w.setbacks%warnEvery == 0 {
			w.Log.Warn("the snapshot makes no progress; still trying", "table", t.Table, "tries", w.setbacks, "cause", err)
		}
		sleep(w.ctx, min(time.Duration(w.setbacks)*10*time.Millisecond, time.Second))
	}
	return w.ctx.Err()
}

func (w *worker) do(t *task) (err error) {
	read := w.copyTable
	w.from = w.source
	if w.replica != nil && t.Keys == nil {
		w.from, read = w.replica, w.copyFromReplica
	}
	// Catching up first makes the stream's definition the server's. That only saves a
	// try: DDL that the stream has yet to see spoils the chunk before it is merged.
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
	w.caughtUp = err == nil && len(w.table.Key) > 0 // a table with no key takes its End first
	return err
}

func (w *worker) copyTable(t *task, selection pipeline.Selection) error {
	if t.Keys == nil && len(w.table.Key) > 0 {
		if tried, err := w.copyIfSmall(t, selection); tried || err != nil {
			return err
		}
	}
	err := w.from.with(func(conn *mysqlconn.Conn) (err error) {
		if w.keyset, err = ReadKeyset(w.Server, conn, w.table); err == nil && t.Estimate == 0 && t.Keys == nil {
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

func sleep(ctx context.Context, d time.Duration) {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
}

// limiter spaces reads out to a number of rows a second, or not at all.
type limiter struct {
	rate int
	next time.Time
}

// wait returns when the rows before these have had their time.
func (l *limiter) wait(ctx context.Context, rows int) {
	if l.rate == 0 {
		return
	}
	sleep(ctx, time.Until(l.next))
	l.next = time.Now().Add(time.Duration(rows) * time.Second / time.Duration(l.rate))
}
