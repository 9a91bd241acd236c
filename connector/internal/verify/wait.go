package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/pipeline/backoff"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

const (
	firstPause, longestPause = 20 * time.Millisecond, time.Second
	// quietWait is the interval between log lines during a wait.
	quietWait = 5 * time.Second
)

// with runs work on the round's connection. After an error the connection may be in the middle of a
// result, so it is closed.
func (r *round) with(work func(*mysqlconn.Conn) error) (err error) {
	if r.conn == nil {
		if r.conn, err = snapshot.Dial(r.ctx, r.Server); err != nil {
			return err
		}
	}
	if err = r.conn.Patient(func() error { return work(r.conn) }); err != nil {
		r.hangUp()
	}
	return err
}

func (r *round) hangUp() {
	if r.conn != nil {
		r.conn.Close()
		r.conn = nil
	}
}

func (r *round) binlogEnd() (end *change.Checkpoint, err error) {
	err = r.with(func(conn *mysqlconn.Conn) (err error) {
		end, err = r.Server.BinlogEnd(conn)
		return err
	})
	return end, err
}

// catchUp waits until the sink's checkpoint has passed the binlog's current end, and returns it.
// If repaired is not nil, it also waits for the repairs that may be about those tables.
func (r *round) catchUp(repaired []change.TableName) (*change.Checkpoint, error) {
	end, err := r.binlogEnd()
	if err != nil {
		return nil, err
	}
	progress, err := r.await(func(at *change.Checkpoint, requests map[string][]byte) (string, error) {
		lacks, err := lacksEnd(at, end)
		if lacks == "" && repaired != nil && hasRequests(at, requests, repaired) {
			lacks = "the stream has pending snapshot or repair requests"
		}
		return lacks, err
	})
	return progress.Checkpoint, err
}

var errMoved = errors.New("the stream has moved to another server in the meantime; verify again")

// lacksEnd says how a checkpoint falls short of the binlog's end, if it does.
func lacksEnd(at, end *change.Checkpoint) (string, error) {
	switch {
	case at.Server != end.Server:
		return "", errMoved
	case at.Position.Compare(end.Position) < 0:
		return fmt.Sprintf("the sink is at %s and the binlog ends at %s", at.Position, end.Position), nil
	}
	return "", nil
}

// await returns the sink's progress once it lacks nothing.
func (r *round) await(lacking func(at *change.Checkpoint, requests map[string][]byte) (string, error)) (sinks.Progress, error) {
	var seq uint64
	moved, told := time.Now(), time.Now()
	pauses := backoff.Doubling{First: firstPause, Max: longestPause}
	for {
		progress, requests, err := r.Inspect(r.ctx)
		if err != nil || progress.Checkpoint == nil {
			return progress, cmp.Or(err, errMoved)
		}
		at := progress.Checkpoint
		lacks, err := lacking(at, requests)
		if err != nil || lacks == "" {
			return progress, err
		}
		if progress.Fallback != nil {
			lacks += ", and changes wait in its fallback"
		}
		if at.Seq != seq {
			seq, moved = at.Seq, time.Now()
		} else if time.Since(moved) > r.Patience {
			return progress, fmt.Errorf("the stream is not running, or has been paused or stuck for %s: %s; start it, or allow more time with --timeout", r.Patience, lacks)
		}
		if time.Since(told) > quietWait {
			told = time.Now()
			r.Log.Info("waiting for the stream", "because", lacks)
		}
		if err := r.sleep(pauses.Next()); err != nil {
			return progress, err
		}
	}
}

// hasRequests reports whether a request has yet to be accepted, or a repair has yet to finish.
func hasRequests(at *change.Checkpoint, requests map[string][]byte, tables []change.TableName) bool {
	state, err := snapshot.ParseState(at.Snapshot)
	if err != nil {
		return false // plan reports it
	}
	for id := range requests {
		if !slices.Contains(state.Handled, id) {
			return true
		}
	}
	if slices.ContainsFunc(state.Sweeps, func(sweep snapshot.Sweep) bool { return sweep.Waits == "" && slices.Contains(tables, sweep.Table) }) {
		return true
	}
	next := slices.IndexFunc(state.Jobs, func(job snapshot.Job) bool { return job.Waits == "" })
	return next >= 0 && state.Jobs[next].Keys != nil
}

// awaitVisible returns once a SELECT will see every change read from the topics. A commit reaches
// the binlog, and so the topic, before it is visible in InnoDB.
func (r *round) awaitVisible() error {
	at, err := r.catchUp(nil)
	if err != nil {
		return err
	}
	return r.awaitVisibleAt(at)
}

func (r *round) awaitVisibleAt(at *change.Checkpoint) error {
	patient, cancel := context.WithTimeout(r.ctx, r.Patience)
	defer cancel()
	err := r.with(func(conn *mysqlconn.Conn) error { return r.Server.AwaitVisible(patient, conn, at) })
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("after %s, commits that were sent are still not visible in the tables; "+
			"allow more time with --timeout", r.Patience)
	}
	return err
}

func (r *round) sleep(d time.Duration) error {
	backoff.Sleep(r.ctx, d)
	return r.ctx.Err()
}
