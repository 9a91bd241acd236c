package check

import (
	"fmt"
	"strconv"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Connections counts what a stream opens on its source.
type Connections struct {
	// Streaming connections are always open. A snapshot adds between one and Snapshot more. Reading
	// a table definition from the server needs one more, which a snapshot yields if necessary.
	Streaming, Snapshot int
}

// checkConnections compares what the stream needs with what its user may open.
func (s *server) checkConnections() error {
	// The session's value is the account's own limit if it has one, and else the server's.
	row, err := s.conn.QueryRow("SELECT @@max_user_connections", 1)
	if err != nil {
		return err
	}
	limit, _ := strconv.Atoi(row[0])
	need := s.Connections
	most := need.Streaming + need.Snapshot
	counts := fmt.Sprintf("the stream uses %d; it needs 1 more for a snapshot or to reread a table definition, "+
		"and a snapshot uses up to %d more",
		need.Streaming, need.Snapshot)
	allowed := fmt.Sprintf("the user may open %d connections: %s", limit, counts)
	fix := fmt.Sprintf("ALTER USER %s WITH MAX_USER_CONNECTIONS %d;", s.account, most+commandConnections)
	switch {
	case limit <= 0:
		s.Pass("connections", counts)
	case limit < source.StreamConnections:
		s.Fail("connections", allowed, fix)
	case limit <= need.Streaming:
		s.Warn("connections", allowed+"; a snapshot, or DDL that the stream cannot interpret, would wait forever", fix)
	case limit < most:
		s.Warn("connections", allowed+"; a snapshot will be slower, and leave no connection for other commands", fix)
	default:
		s.Pass("connections", allowed)
	}
	return nil
}

// commandConnections is the most connections that a command such as verify opens in addition to the stream's.
const commandConnections = 2

// checkLocking asks for a lock on a table that does not exist, which tests the privilege and locks nothing.
func (s *server) checkLocking() error {
	var fix []string
	asked := map[string]bool{}
	for _, table := range s.Captured {
		if !s.LockKeyless || len(table.Key) > 0 || asked[table.Database] {
			continue
		}
		asked[table.Database] = true
		err := s.conn.Exec("LOCK TABLES " + mysqlconn.QuoteTable(change.TableName{Database: table.Database, Name: absent}) + " READ")
		if mysqlconn.IsLost(err) {
			return err
		}
		if denied(err) {
			fix = append(fix, grantOn(table.Database, "LOCK TABLES", s.account))
		}
	}
	if fix != nil {
		s.Fail("grants", "snapshot.lock_keyless is true, but the user may not lock the tables that have no key", fix...)
	}
	return nil
}
