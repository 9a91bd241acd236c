package source

import "github.com/go-mysql-org/go-mysql/mysql"

// StreamConnections is how many connections a stream keeps open: one for the binlog, and one for queries.
const StreamConnections = 2

// IsConnectionLimit reports whether the server refused a connection because it, or the user, has too many.
func IsConnectionLimit(err error) bool {
	return HasCode(err, mysql.ER_CON_COUNT_ERROR, mysql.ER_TOO_MANY_USER_CONNECTIONS, mysql.ER_USER_LIMIT_REACHED)
}
