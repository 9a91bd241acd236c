package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

const (
	firstPause, longestPause = 20 * time.Millisecond, time.Second
	// quietWait is how long a wait goes without a log line.
	quietWait = 5 * time.Second
)

// with lends the round's connection. After an error it may be in the middle of a
// result, so it is not used again.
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

// catchUp returns a checkpoint of the sink that has passed the binlog's end as of
// now, and if asked, all requests for repairs.
func (r *round) catchUp(withRepairs bool) (*change.Checkpoint, error) {
	var end *change.Checkpoint
	err := r.with(func(conn *mysqlconn.Conn) (err error) {
		end, err = r.Server.BinlogEnd(conn)
		return err
	})
	if err != nil {
		return nil, err
	}
	var seq uint64
	moved, told := time.Now(), time.Now()
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		progress, requests, err := r.Inspect(r.ctx)
		if err != nil {
			return nil, err
		}
		at := progress.Checkpoint
		if at == nil || at.Server != end.Server {
			return nil, errors.New("the stream has moved to another server in the meantime; verify again")
		}
		var lacks string
		switch {
		case at.Position.Compare(end.Position) < 0:
			lacks = fmt.Sprintf("the sink is at %s and the binlog ends at %s", at.Position, end.Position)
		case withRepairs && hasRequests(at, requests):
			lacks = "the stream has pending snapshot or repair requests"
		default:
			return at, nil
		}
		if progress.Fallback != nil {
			lacks += ", and changes wait in its fallback"
		}
		if at.Seq != seq {
			seq, moved = at.Seq, time.Now()
		} else if time.Since(moved) > r.Patience {
			return nil, fmt.Errorf("the stream is not running, or has been paused or stuck for %s: %s; start it, or allow more time with --timeout", r.Patience, lacks)
		}
		if time.Since(told) > quietWait {
			told = time.Now()
			r.Log.Info("waiting for the stream", "because", lacks)
		}
		if err := r.sleep(pause); err != nil {
			return nil, err
		}
	}
}

// hasRequests reports whether a request is yet to be taken up, or a repair to be done.
func hasRequests(at *change.Checkpoint, requests map[string][]byte) bool {
	state, err := snapshot.ParseState(at.Snapshot)
	if err != nil {
		return false // plan reports it
	}
	for id := range requests {
		if !slices.Contains(state.Handled, id) {
			return true
		}
	}
	next := slices.IndexFunc(state.Jobs, func(job snapshot.Job) bool { return job.Waits == "" })
	return next >= 0 && state.Jobs[next].Keys != nil
}

// awaitVisible returns once SELECT will see all that the topics have given. A commit
// reaches the binlog, and so the topic, before it shows in InnoDB.
func (r *round) awaitVisible() error {
	at, err := r.catchUp(false)
	if err != nil {
		return err
	}
	patient, cancel := context.WithTimeout(r.ctx, r.Patience)
	defer cancel()
	err = r.with(func(conn *mysqlconn.Conn) error { return r.Server.AwaitVisible(patient, conn, at) })
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("after %s, commits that were sent are still not visible in the tables; "+
			"allow more time with --timeout", r.Patience)
	}
	return err
}

func (r *round) sleep(d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-r.ctx.Done():
		return r.ctx.Err()
	}
}
