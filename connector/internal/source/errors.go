package source

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// Reasons for which a stream cannot go on from its checkpoint.
var (
	// ErrPurged means that the source has removed changes that were not delivered.
	ErrPurged = errors.New("the source has purged binlog that the stream still needs")
	// ErrDiverged means that the source's history is not the one that was delivered.
	ErrDiverged = errors.New("the source's binlog is not the one that the checkpoint belongs to")
	// ErrBinlogGap means that a directory of binlog files lacks changes that were not delivered.
	ErrBinlogGap = errors.New("the binlog files have a gap")
)

// ErrEngineBinlog refuses the binlog that MariaDB 12.3 can keep inside InnoDB.
var ErrEngineBinlog = errors.New("binlog_storage_engine is set, and only a binlog in the classic files can be streamed")

const (
	// A snapshot shows only the rows that exist, so it takes a repair to delete the others.
	copyAdvice     = "`millrace position set snapshot`, and then send the missing deletions with `millrace verify --repair`"
	purgedAdvice   = "read the missing files from a backup or a replica, or give up the gap and copy the tables again with " + copyAdvice
	divergedAdvice = "point the stream at a server with that history, or start afresh on this one with " + copyAdvice
)

// lostError is a failure that another connection may not have.
type lostError struct{ err error }

func (e *lostError) Error() string { return e.err.Error() }
func (e *lostError) Unwrap() error { return e.err }

// IsLost reports whether err is an outage, which is worth waiting out, rather
// than a refusal.
func IsLost(err error) bool {
	_, lost := errors.AsType[*lostError](err)
	return lost
}

// Server errors that go-mysql has no name for.
const (
	erConnectionKilled  = 1927 // MariaDB
	erServerOffline     = 3032
	erSessionKilled     = 3169
	erIdleDisconnect    = 4031
	erDuplicateServerID = 4052 // MariaDB
)

// A proxy, such as MySQL Router or ProxySQL, answers with these while it has no server.
const (
	crConnectionError   = 2002
	crConnHostError     = 2003
	crServerGone        = 2006
	crServerLost        = 2013
	proxySQLNoHostgroup = 9001
)

// isGaleraNotReady recognises a node that is joining its cluster or is cut off from it. Only
// the text tells it from a server that will never know a command.
func isGaleraNotReady(err error) bool {
	return HasCode(err, mysql.ER_UNKNOWN_COM_ERROR) && strings.Contains(err.Error(), "WSREP")
}

func classify(err error) error {
	if IsLost(err) {
		return err
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return err
	}
	_, network := errors.AsType[net.Error](err)
	switch {
	case network, errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, mysql.ErrBadConn),
		HasCode(err, mysql.ER_CON_COUNT_ERROR, mysql.ER_SERVER_SHUTDOWN, mysql.ER_QUERY_INTERRUPTED, mysql.ER_NET_READ_ERROR,
			mysql.ER_NET_READ_INTERRUPTED, mysql.ER_NET_ERROR_ON_WRITE, mysql.ER_NET_WRITE_INTERRUPTED, mysql.ER_LOCK_WAIT_TIMEOUT,
			mysql.ER_LOCK_DEADLOCK, mysql.ER_TOO_MANY_USER_CONNECTIONS, mysql.ER_USER_LIMIT_REACHED,
			erConnectionKilled, erServerOffline, erSessionKilled, erIdleDisconnect),
		HasCode(err, crConnectionError, crConnHostError, crServerGone, crServerLost, proxySQLNoHostgroup), isGaleraNotReady(err):
		return &lostError{err}
	case HasCode(err, mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR):
		return fmt.Errorf("%w; the user needs GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.*", err)
	}
	return err
}

// dumpError explains an error packet in the binlog stream. The server gives one
// number to nearly all of them, so here the text has to decide, but only on advice.
func dumpError(refusal *mysql.MyError, serverID uint32) error {
	switch message := refusal.Message; {
	case refusal.Code == erDuplicateServerID || strings.Contains(message, "same server_uuid/server_id"):
		return fmt.Errorf("another replica has connected with the same server id, %d; give this stream a source.server_id of its own", serverID)
	case refusal.Code != mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG:
		return classify(refusal)
	case strings.Contains(message, "purged") || strings.Contains(message, "Could not find first log file"):
		return fmt.Errorf("%w (%s); %s", ErrPurged, message, purgedAdvice)
	case strings.Contains(message, "Cannot replicate anonymous") || strings.Contains(message, "Cannot replicate GTID-transaction"):
		return fmt.Errorf("gtid_mode has changed since the checkpoint (%s); until the stream has caught up, "+
			"set it from ON to ON_PERMISSIVE, or from OFF to OFF_PERMISSIVE", message)
	case strings.Contains(message, "more GTIDs than") || strings.Contains(message, "not in the master's binlog"):
		return fmt.Errorf("%w (%s); %s", ErrDiverged, message, divergedAdvice)
	}
	return fmt.Errorf("the server cannot read its binlog: %w", refusal)
}
