package source

import (
	"errors"
	"fmt"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
)

// These errors say why a stream cannot resume from its checkpoint.
var (
	// ErrPurged means that the source has purged changes that were not delivered.
	ErrPurged = errors.New("the source has purged binlog that the stream still needs")
	// ErrDiverged means that the source's history differs from what was delivered.
	ErrDiverged = errors.New("the source's binlog does not match the checkpoint")
	// ErrBinlogGap means that a directory of binlog files lacks changes that were not delivered.
	ErrBinlogGap = errors.New("the binlog files have a gap")
)

// ErrEngineBinlog refuses the binlog that MariaDB 12.3 can keep inside InnoDB.
var ErrEngineBinlog = errors.New("binlog_storage_engine is set, but Millrace can stream only a file-based binlog")

const (
	// A snapshot sends only the rows that exist, so deleting the others takes a repair.
	copyAdvice   = "`millrace position set snapshot`, and then send the missing deletions with `millrace verify --repair`"
	purgedAdvice = "read the missing files from a backup or a replica, or skip the gap and take a new snapshot with " +
		copyAdvice
	divergedAdvice = "point the stream at a server with that history, or start over on this server with " + copyAdvice
)

const erDuplicateServerID = 4052 // MariaDB

// dumpError explains an error packet in the binlog stream. The server uses one error number for
// nearly all of them, so the message text has to decide. It selects only the explanation.
func dumpError(refusal *mysql.MyError, serverID uint32) error {
	switch message := refusal.Message; {
	case refusal.Code == erDuplicateServerID || strings.Contains(message, "same server_uuid/server_id"):
		return fmt.Errorf("another replica has connected with the same server id, %d; "+
			"give this stream a unique source.server_id", serverID)
	case refusal.Code != mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG:
		return mysqlconn.Classify(refusal)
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
