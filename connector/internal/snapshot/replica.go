package snapshot

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/backoff"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

var _ pipeline.ReplicaCopier = (*Copier)(nil)

// Awaiting implements pipeline.ReplicaCopier. Repairs are read from the source.
func (c *Copier) Awaiting(table change.TableName) (set pipeline.DestinationSet) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, state := range c.states {
		for j := range state.Jobs {
			if job := &state.Jobs[j]; job.Keys == nil && job.awaits(table) {
				set |= 1 << i
			}
		}
	}
	return set
}

// fromReplica is the origin of snapshot.url. The stream does not depend on the replica, so any
// error in reading it is a replicaWait, not a failure.
type fromReplica struct {
	ctx           context.Context
	replica       *source.Replica
	conns, source *pool
	merger        *pipeline.Merger
}

// replicaWait says why the replica cannot be read now.
type replicaWait struct {
	reason string
	// obstacle is set if the replica only lags.
	obstacle *pipeline.Obstacle
}

func (w *replicaWait) Error() string { return w.reason }

func newFromReplica(ctx context.Context, c *Copier, merger *pipeline.Merger) *fromReplica {
	o := &fromReplica{ctx: ctx, replica: c.Replica, conns: newPool(c.Options), source: c.conns, merger: merger}
	o.conns.ctx = ctx
	o.conns.dial = func() (*mysqlconn.Conn, error) {
		conn, err := Dial(ctx, c.Replica)
		if err != nil && !mysqlconn.IsConnectionLimit(err) { // the pool retries those
			return nil, o.wait(err)
		}
		return conn, err
	}
	return o
}

func (o *fromReplica) wait(cause error) *replicaWait {
	return &replicaWait{reason: o.replica.Explain(cause).Error()}
}

func (o *fromReplica) with(work func(*mysqlconn.Conn) error) error {
	// A wait may recur for hours, and leaves the connection usable, so keep the connection.
	var wait error
	err := o.conns.with(func(conn *mysqlconn.Conn) error {
		err := work(conn)
		if errors.Is(err, source.ErrUnfitReplica) {
			err = o.wait(err)
		}
		if _, waits := errors.AsType[*replicaWait](err); waits {
			wait = err
			return conn.Exec("COMMIT")
		}
		return err
	})
	if mysqlconn.IsConnectionLimit(err) {
		return &replicaWait{reason: err.Error()}
	}
	if wait != nil {
		return wait
	}
	return err
}

// usualLag is how long to wait for the replica before reporting the wait.
const usualLag = time.Second

var obstacles = map[pipeline.Obstacle]string{
	pipeline.JournalStart: "is behind the start of the snapshot",
	pipeline.TableDDL:     "is behind DDL on the table",
	pipeline.KeylessWrite: "is behind a change to the table, which has no key",
	pipeline.KeyMove:      "is behind a key update that is only partly logged, or that a sink drops",
}

func (o *fromReplica) await(conn *mysqlconn.Conn, window *pipeline.Window) error {
	for start := time.Now(); ; backoff.Sleep(o.ctx, time.Millisecond+time.Since(start)/2) {
		state, err := o.replica.Look(o.ctx, conn)
		if err == nil {
			err = state.CheckApplies(window.Table().TableName)
		}
		if err != nil {
			return err
		}
		err = o.merger.Backdate(o.ctx, window, state.Has)
		behind, lags := errors.AsType[*pipeline.BehindError](err)
		switch {
		case errors.Is(err, pipeline.ErrAnonymous):
			return o.wait(fmt.Errorf("%w; restart the stream once it has caught up", err))
		case !lags:
			return err
		case time.Since(start) > usualLag:
			reason := fmt.Sprintf("the replica %s %s: %s", o.replica, obstacles[behind.Obstacle], state.Lacks(behind.Needs))
			return &replicaWait{reason, &behind.Obstacle}
		}
	}
}

func (o *fromReplica) end(conn *mysqlconn.Conn) (end *change.Checkpoint, err error) {
	state, err := o.replica.Look(o.ctx, conn)
	if err != nil {
		return nil, err
	}
	err = o.source.with(func(source *mysqlconn.Conn) (err error) {
		end, err = o.replica.End(o.ctx, source, state)
		return err
	})
	return end, err
}

func (o *fromReplica) binlogEnd() (end *change.Checkpoint, err error) {
	err = o.with(func(conn *mysqlconn.Conn) (err error) {
		end, err = o.end(conn)
		return err
	})
	return end, err
}

// awaitReplica returns once the replica has the definition of the current table.
func (w *worker) awaitReplica() error {
	window, err := w.open()
	if err != nil {
		return err
	}
	defer window.Close()
	return w.from.with(func(conn *mysqlconn.Conn) error { return w.from.await(conn, window) })
}

// copyFromReplica copies a table from the replica. It falls back to the source for a busy table
// with no key, if locking is allowed.
func (w *worker) copyFromReplica(t *task, selection pipeline.Selection) error {
	err := w.awaitReplica()
	if err == nil {
		err = w.copyTable(t, selection)
	}
	wait, waits := errors.AsType[*replicaWait](err)
	written := waits && wait.obstacle != nil && *wait.obstacle == pipeline.KeylessWrite
	switch {
	case len(w.table.Key) > 0 || !written && !errors.Is(err, pipeline.ErrWritten):
		return err
	case !w.LockKeyless:
		return waitError("the table has no key, and its writes never pause for as long as the replica lags; " +
			"add a primary key, or set snapshot.lock_keyless: true to read it from the source under a brief lock")
	}
	w.from = w.source
	return w.copyTable(t, selection)
}

// waitForReplica stores why a task waits. Other tables go first if the reason is specific to this
// table and postponing it loses no progress.
func (w *worker) waitForReplica(t *task, wait *replicaWait) error {
	begun := slices.ContainsFunc(t.cursors, func(job *Job) bool { return job != nil && job.After != nil })
	if wait.obstacle != nil && *wait.obstacle != pipeline.JournalStart && !begun {
		return w.postpone(t, wait.reason, time.Now().Add(usualLag))
	}
	if wait.obstacle == nil { // for a lag, await has already waited
		defer backoff.Sleep(w.ctx, usualLag)
	}
	if t.Waits == wait.reason {
		return nil
	}
	w.Log.Warn("the snapshot is waiting for its replica; streaming continues", "table", t.Table, "because", wait.reason)
	return w.update(w.ctx, w.merger, nil, func() {
		for i, state := range w.states {
			if t.epoch == w.epoch && t.cursors[i] != nil {
				state.Jobs[0].Waits = wait.reason
			}
		}
	})
}
