package verify

import (
	"fmt"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline/backoff"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// scanOnReplica reads the tables' rows from the replica, once the replica has every change read
// from the topics. Replica lag only widens the interval in which the topics' versions count. One
// connection is used from the first check to the last, because an address may lead to several
// servers.
func (r *round) scanOnReplica() error {
	at, err := r.catchUp(nil)
	if err != nil {
		return err
	}
	if at.GTIDs.IsZero() && r.Server.Describe().GTIDs && !at.Time.IsZero() {
		return r.Replica.Explain(fmt.Errorf("%w: the stream's checkpoint has no GTIDs; restart the stream", source.ErrUnfitReplica))
	}
	var conn *mysqlconn.Conn
	for _, t := range r.tables {
		if t.Verdict != "" {
			continue
		}
		if conn == nil {
			if conn, err = snapshot.Dial(r.ctx, r.Replica); err != nil {
				return r.Replica.Explain(err)
			}
			defer conn.Close()
		}
		if err := r.awaitReplica(conn, at.GTIDs); err != nil {
			return r.Replica.Explain(err)
		}
		t.onReplica = true
		t.err = conn.Patient(func() error { return r.scanAndProve(conn, t) })
		if t.err != nil {
			conn.Close() // it may be in the middle of a result
			conn = nil
		}
	}
	return nil
}

func (r *round) scanAndProve(conn *mysqlconn.Conn, t *table) error {
	if err := r.scan(conn, t); err != nil {
		return err
	}
	state, err := r.look(conn)
	if err == nil {
		err = state.CheckApplies(t.Table)
	}
	return r.Replica.Explain(err)
}

// look reads the replica's state, and proves that the source has everything that conn has seen.
func (r *round) look(conn *mysqlconn.Conn) (source.ReplicaState, error) {
	state, err := r.Replica.Look(r.ctx, conn)
	if err != nil {
		return state, err
	}
	return state, r.with(func(source *mysqlconn.Conn) error {
		_, err := r.Replica.End(r.ctx, source, state)
		return err
	})
}

// awaitReplica gives up on a replica that applies nothing for longer than its delay plus Patience.
func (r *round) awaitReplica(conn *mysqlconn.Conn, gtids change.GTIDSet) error {
	var applied string
	moved, told := time.Now(), time.Now()
	pauses := backoff.Doubling{First: firstPause, Max: longestPause}
	for {
		state, err := r.look(conn)
		if err != nil || state.Has(gtids) {
			return err
		}
		if now := state.Applied.String(); now != applied {
			applied, moved = now, time.Now()
		} else if time.Since(moved) > r.Patience+state.Delay {
			return fmt.Errorf("the replica has made no progress for %s: %s; allow more time with --timeout, "+
				"or use --from-source",
				r.Patience+state.Delay, state.Lacks(gtids))
		}
		if time.Since(told) > quietWait {
			told = time.Now()
			r.Log.Info("waiting for the replica", "replica", r.Replica.String(), "because", state.Lacks(gtids))
		}
		if err := r.sleep(pauses.Next()); err != nil {
			return err
		}
	}
}
