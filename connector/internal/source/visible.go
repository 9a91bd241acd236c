package source

import (
	"errors"
	"fmt"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// A commit reaches the binlog before it shows in InnoDB, and under semi-sync it
// stays so until it is acknowledged. A row read meanwhile is older than the change
// that was sent for it. This file has the ways to ask the server about that.

// CanTellVisible is false for MySQL without GTIDs, where only a locking read helps.
func (s *Server) CanTellVisible(passed *change.Checkpoint) bool {
	return s.info.MariaDB || !passed.GTIDs.IsZero()
}

// Visible reports whether SELECT sees all that a checkpoint has passed. It may
// wait for up to a second. It does not ask what an earlier answer on conn has settled.
func (s *Server) Visible(conn *Conn, passed *change.Checkpoint) (bool, error) {
	if !s.info.MariaDB {
		if conn.visible.GTIDs.ContainsAll(passed.GTIDs) {
			return true, nil
		}
		row, err := conn.QueryRow(fmt.Sprintf("SELECT WAIT_FOR_EXECUTED_GTID_SET('%s', 1)", passed.GTIDs), 1)
		return err == nil && row[0] == "0", err
	}
	if committed := conn.visible.Position; committed.File != "" && committed.Compare(passed.Position) >= 0 {
		return true, nil
	}
	rows, err := conn.Query("SHOW STATUS WHERE Variable_name IN ('Binlog_snapshot_file', 'Binlog_snapshot_position')")
	if err != nil || len(rows) != 2 {
		return false, errors.Join(err, errors.New("cannot read Binlog_snapshot_position"))
	}
	conn.visible.Position, err = change.ParsePosition(rows[0][1] + ":" + rows[1][1])
	return conn.visible.Position.Compare(passed.Position) >= 0, err
}
