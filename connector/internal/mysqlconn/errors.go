package mysqlconn

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// lostError is a failure that a new connection may not have.
type lostError struct{ err error }

func (e *lostError) Error() string { return e.err.Error() }
func (e *lostError) Unwrap() error { return e.err }

// Lost marks err as an outage.
func Lost(err error) error { return &lostError{err} }

// IsLost reports whether err is an outage, which is worth retrying, rather than a permanent error.
func IsLost(err error) bool {
	_, lost := errors.AsType[*lostError](err)
	return lost
}

// Server errors that go-mysql has no name for.
const (
	erConnectionKilled = 1927 // MariaDB
	erServerOffline    = 3032
	erSessionKilled    = 3169
	erIdleDisconnect   = 4031
)

// A proxy, such as MySQL Router or ProxySQL, answers with these while it has no backend.
const (
	crConnectionError   = 2002
	crConnHostError     = 2003
	crServerGone        = 2006
	crServerLost        = 2013
	proxySQLNoHostgroup = 9001
)

// isGaleraNotReady recognises a node that is joining its cluster or is cut off from it. Only the
// message text distinguishes this from a command that the server does not support.
func isGaleraNotReady(err error) bool {
	return HasCode(err, mysql.ER_UNKNOWN_COM_ERROR) && strings.Contains(err.Error(), "WSREP")
}

// Classify marks err as an outage if it is one.
func Classify(err error) error {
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

// IsConnectionLimit reports whether the server refused a connection because it, or the user, has too many.
func IsConnectionLimit(err error) bool {
	return HasCode(err, mysql.ER_CON_COUNT_ERROR, mysql.ER_TOO_MANY_USER_CONNECTIONS, mysql.ER_USER_LIMIT_REACHED)
}
