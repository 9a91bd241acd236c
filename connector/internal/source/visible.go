package source

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/pipeline/backoff"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// A commit reaches the binlog before it is visible in InnoDB. Under semi-sync, it stays invisible
// until it is acknowledged. A row read in that interval is older than the change that was already
// sent for it. This file has the ways to ask the server whether a commit is visible.
//
// None of them takes a lock. A locking read would work too, but InnoDB keeps each lock that it had
// to wait for, and then rolls back a writer to resolve the deadlock.

// AwaitVisible returns once a SELECT sees everything that a checkpoint has passed. It skips the
// query if an earlier answer on conn already shows that.
func (s *Server) AwaitVisible(ctx context.Context, conn *mysqlconn.Conn, passed *change.Checkpoint) error {
	var isVisible func(*mysqlconn.Conn, *change.Checkpoint) (bool, error)
	switch committed := conn.Visible.Position; {
	case !s.info.MariaDB && !passed.GTIDs.IsZero():
		isVisible = gtidsExecuted
	case committed.File != "" && committed.Compare(passed.Position) >= 0:
		return nil
	case s.info.MariaDB:
		isVisible = snapshotPositionReached
	default:
		isVisible = (&commitQueue{server: s, end: passed.Position}).hasPassed
	}
	const longestPause = 50 * time.Millisecond
	for start := time.Now(); ; {
		if visible, err := isVisible(conn, passed); visible || err != nil {
			return err
		}
		if !backoff.Sleep(ctx, min(time.Millisecond+time.Since(start)/100, longestPause)) {
			return ctx.Err()
		}
	}
}

// gtidsExecuted may wait for up to a second.
func gtidsExecuted(conn *mysqlconn.Conn, passed *change.Checkpoint) (bool, error) {
	if conn.Visible.GTIDs.ContainsAll(passed.GTIDs) {
		return true, nil
	}
	row, err := conn.QueryRow(fmt.Sprintf("SELECT WAIT_FOR_EXECUTED_GTID_SET('%s', 1)", passed.GTIDs), 1)
	return err == nil && row[0] == "0", err
}

func snapshotPositionReached(conn *mysqlconn.Conn, passed *change.Checkpoint) (bool, error) {
	rows, err := conn.Query("SHOW STATUS WHERE Variable_name IN ('Binlog_snapshot_file', 'Binlog_snapshot_position')")
	if err != nil || len(rows) != 2 {
		return false, errors.Join(err, errors.New("cannot read Binlog_snapshot_position"))
	}
	conn.Visible.Position, err = change.ParsePosition(rows[0][1] + ":" + rows[1][1])
	return conn.Visible.Position.Compare(passed.Position) >= 0, err
}

// commitQueue serves MySQL without GTIDs, which reports how many commits are in progress, but not
// which ones.
//
// A transaction owns a GTID, or counts as anonymous, from before it is logged until after it is
// visible. So once the count is zero, everything logged is visible. On a busy server the count may
// never be zero. But under binlog_order_commits, an invisible transaction blocks all that were
// logged after it. So while the awaited transaction is invisible, the count exceeds the number of
// later transactions.
type commitQueue struct {
	server *Server
	// later is a lower bound on the number of transactions between the awaited position and end.
	later int
	end   change.Position
}

func (q *commitQueue) hasPassed(conn *mysqlconn.Conn, passed *change.Checkpoint) (bool, error) {
	underWay, ordered, err := countCommits(conn)
	if err != nil {
		return false, fmt.Errorf("count the commits under way: %w", err)
	}
	if underWay == 0 || ordered && underWay <= q.later {
		conn.Visible.Position = passed.Position
		return true, nil
	}
	now, err := q.server.BinlogEnd(conn)
	if err != nil {
		return false, err
	}
	// The end moves by whole transactions, or to a new file.
	if now.Position.File == q.end.File && now.Position.Offset > q.end.Offset {
		q.later++
	}
	q.end = now.Position
	return false, nil
}

// countCommits needs no privilege, and works with performance_schema off.
func countCommits(conn *mysqlconn.Conn) (underWay int, ordered bool, err error) {
	row, err := conn.QueryRow("SELECT variable_value, @@global.gtid_owned, @@global.binlog_order_commits "+
		"FROM performance_schema.session_status WHERE variable_name = 'Ongoing_anonymous_transaction_count'", 3)
	if err != nil {
		return 0, false, err
	}
	anonymous, err := strconv.Atoi(row[0])
	return anonymous + strings.Count(row[1], "#"), row[2] == "1", err // each GTID is followed by #OWNER
}
