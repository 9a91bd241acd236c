package source

import (
	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// oldestHeartbeats is the number of heartbeats between two checks of what a server has purged. The
// checks are rare because SHOW BINARY LOGS opens every file.
const oldestHeartbeats = 600

// Oldest returns where the binlog began at the last check since Follow, or nil.
func (s *Server) Oldest() *change.Checkpoint { return s.oldest.Load() }

// lookForOldest ignores errors, which only leave the schema history unpruned until the next check.
func (s *Server) lookForOldest(conn *mysqlconn.Conn) {
	files, err := queryFiles(conn)
	if err != nil {
		return
	}
	oldest := &change.Checkpoint{Server: s.info.Identity, Position: change.Position{File: files[0].File, Offset: firstOffset}}
	switch {
	case s.info.MariaDB:
		oldest.GTIDs, err = queryGTIDs(conn, mariaGTIDsAt(oldest.Position))
	case s.info.GTIDs:
		oldest.GTIDs, err = queryGTIDs(conn, "@@global.gtid_purged")
	}
	if err == nil {
		s.oldest.Store(oldest)
	}
}
