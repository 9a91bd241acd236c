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

// A commit reaches the binlog before it shows in InnoDB, and under semi-sync it
// stays so until it is acknowledged. A row read meanwhile is older than the change
// that was sent for it. This file has the ways to ask the server about that.
//
// None of them takes a lock. A locking read would tell too, but InnoDB keeps each
// lock that it had to wait for, and then rolls back a writer to end the deadlock.

// AwaitVisible returns once SELECT sees all that a checkpoint has passed. It does
// not ask what an earlier answer on conn has settled.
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

// commitQueue serves MySQL without GTIDs, which tells how many commits are under
// way and not which.
//
// A transaction owns a GTID, or counts as anonymous, from before it is logged until
// after it shows. So all that was logged shows once none is counted. A busy server
// may never count none. But under binlog_order_commits a transaction that does not
// show yet holds up all that were logged after it, so the count exceeds their number.
type commitQueue struct {
	server *Server
	// At least later transactions lie between the awaited position and end.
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
