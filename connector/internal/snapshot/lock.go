package snapshot

import (
	"context"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// lockTable returns a new connection that blocks writes to a table until it is closed.
//
// It takes a READ lock, because writers overtake a pending request for one. So waiting for the lock
// blocks no one and cannot deadlock, but the lock may never be granted. Stronger locks make writers
// queue, and the server resolves the resulting deadlocks by failing the writer.
func lockTable(ctx context.Context, server *source.Server, table change.TableName) (*mysqlconn.Conn, error) {
	conn, err := Dial(ctx, server)
	if mysqlconn.IsConnectionLimit(err) {
		return nil, waitError("the server refused an extra connection for the table lock; " +
			"raise the user's connection limit")
	} else if err != nil {
		return nil, err
	}
	// The server drops the session, and so the lock, if this process stalls. Without autocommit,
	// InnoDB also waits for prepared XA transactions, which may have no session.
	err = conn.Exec("SET lock_wait_timeout = 1, innodb_lock_wait_timeout = 1, wait_timeout = 2, net_write_timeout = 5, autocommit = 0")
	if err == nil {
		err = conn.Exec("LOCK TABLES " + mysqlconn.QuoteTable(table) + " READ")
	}
	switch {
	case err == nil:
		return conn, nil
	case mysqlconn.HasCode(err, mysql.ER_LOCK_WAIT_TIMEOUT, mysql.ER_LOCK_DEADLOCK):
		err = waitError("the table has no key, and open transactions keep the lock from being granted; " +
			"add a primary key, or pause the table's writers")
	case mysqlconn.HasCode(err, mysql.ER_DBACCESS_DENIED_ERROR, mysql.ER_TABLEACCESS_DENIED_ERROR):
		err = waitError("snapshot.lock_keyless needs GRANT LOCK TABLES ON " + mysqlconn.Quote(table.Database) + ".*")
	}
	conn.Close()
	return nil, err
}
