// Package mysqlconn implements a connection to a MySQL or MariaDB server: addresses, login,
// queries, and the packets of result sets and of the binlog.
package mysqlconn

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Dialer opens connections to one server.
type Dialer struct {
	Address Address
	// Security may be nil, which means the address's password and no TLS.
	Security Security
	// Timeout is how long the server may be silent while a response is expected.
	Timeout time.Duration
}

// Conn is a connection for SQL. Its session uses utf8mb4 in UTC under an empty sql_mode, so that
// values and definitions print the same everywhere.
type Conn struct {
	client  *client.Conn
	socket  *socket
	address Address
	unwatch func() bool
	hangUp  func()
	// dumping is true once the binlog dump has been requested. The server then accepts no more commands.
	dumping atomic.Bool
	rows    *Rows
	// Visible caches what the server has reported as committed: GTIDs on MySQL, and a position on MariaDB.
	Visible change.Checkpoint
}

// socket renews its deadline at each read, so only silence times out.
type socket struct {
	net.Conn
	timeout time.Duration
}

func (s *socket) Read(p []byte) (int, error) {
	if err := s.SetReadDeadline(time.Now().Add(s.timeout)); err != nil {
		return 0, err
	}
	return s.Conn.Read(p)
}

// queryTimeout allows for statements that wait on a metadata lock or scan a table.
const queryTimeout = 10 * time.Minute

// sessionSettings ends with the statement timeout, in versioned comments so that each kind of
// server reads only its own variable.
const sessionSettings = "SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = '', sql_quote_show_create = 1, " +
	"net_write_timeout = 86400, wait_timeout = 86400, lock_wait_timeout = 300, autocommit = 1, " +
	"sql_select_limit = 18446744073709551615, sql_big_selects = 1 " +
	"/*!50708 , max_execution_time = 0 */ /*M! , max_statement_time = 0 */"

// Dial connects. The connection is closed when ctx ends.
func (d Dialer) Dial(ctx context.Context) (*Conn, error) {
	password, tlsConfig, err := d.credentials(ctx)
	if err != nil {
		return nil, err
	}
	raw, err := (&net.Dialer{Timeout: d.Timeout}).DialContext(ctx, "tcp", d.Address.Host)
	if err != nil {
		return nil, &lostError{err}
	}
	c := &Conn{socket: &socket{raw, d.Timeout}, address: d.Address}
	unwatchLogin := context.AfterFunc(ctx, func() { _ = raw.Close() })
	defer unwatchLogin()
	guard := &clearPasswordGuard{Conn: c.socket, armed: tlsConfig == nil}
	c.client, err = client.ConnectWithDialer(ctx, "tcp", d.Address.Host, d.Address.User, password, "",
		func(context.Context, string, string) (net.Conn, error) { return guard, nil },
		func(conn *client.Conn) error {
			conn.SetTLSConfig(tlsConfig)
			// Select implements only the plain form of queries and result sets.
			conn.UnsetCapability(mysql.CLIENT_QUERY_ATTRIBUTES | mysql.CLIENT_DEPRECATE_EOF)
			return conn.SetCapability(mysql.CLIENT_MULTI_RESULTS) // for RDS's procedures
		})
	guard.armed = false
	if err != nil {
		_ = raw.Close()
		return nil, fmt.Errorf("connect as %s: %w", d.Address.User, d.explain(err, tlsConfig != nil))
	}
	c.hangUp = sync.OnceFunc(c.quit)
	c.unwatch = context.AfterFunc(ctx, c.hangUp)
	if err := c.Exec(sessionSettings); err != nil {
		c.Close()
		return nil, fmt.Errorf("connect as %s: %w", d.Address.User, d.explain(err, tlsConfig != nil))
	}
	return c, nil
}

// Close may be called more than once, and while the connection is in use.
func (c *Conn) Close() {
	c.unwatch()
	c.hangUp()
}

// quit sends COM_QUIT, without which the server counts and logs an aborted connection. It bypasses
// go-mysql, which another goroutine may be using. It sends nothing during a binlog dump, because a
// semi-sync source would read it as a corrupt acknowledgement.
func (c *Conn) quit() {
	if !c.dumping.Load() {
		_ = c.socket.SetWriteDeadline(time.Now().Add(time.Second))
		_, _ = c.wire().Write([]byte{1, 0, 0, 0, mysql.COM_QUIT})
	}
	_ = c.socket.Close()
}

// Patient runs work with a long timeout, for statements that may send nothing for minutes.
func (c *Conn) Patient(work func() error) error {
	defer func(timeout time.Duration) { c.socket.timeout = timeout }(c.socket.timeout)
	c.socket.timeout = max(c.socket.timeout, queryTimeout)
	return work()
}

// Exec runs a statement that returns no rows.
func (c *Conn) Exec(sql string) error {
	_, err := c.Query(sql)
	return err
}

// Query returns a small result as text, with "" for NULL.
func (c *Conn) Query(sql string) ([][]string, error) {
	_, rows, err := c.query(sql)
	return rows, err
}

// QueryByName is Query for a result whose columns differ between servers.
func (c *Conn) QueryByName(sql string) ([]map[string]string, error) {
	columns, rows, err := c.query(sql)
	named := make([]map[string]string, len(rows))
	for i, row := range rows {
		named[i] = map[string]string{}
		for j, value := range row {
			named[i][columns[j]] = value
		}
	}
	return named, err
}

func (c *Conn) query(sql string) (columns []string, rows [][]string, err error) {
	result, err := c.client.Execute(sql)
	if err != nil {
		return nil, nil, Classify(err)
	}
	defer result.Close()
	if result.Resultset == nil {
		return nil, nil, nil
	}
	for _, field := range result.Fields {
		columns = append(columns, string(field.Name))
	}
	rows = make([][]string, len(result.Values))
	for i, values := range result.Values {
		rows[i] = make([]string, len(values))
		for j := range values {
			switch value := values[j].Value().(type) {
			case nil:
			case []byte:
				rows[i][j] = string(value)
			default:
				rows[i][j] = fmt.Sprint(value)
			}
		}
	}
	return columns, rows, nil
}

// QueryRow returns the first row of a result, which must have at least width columns.
func (c *Conn) QueryRow(sql string, width int) ([]string, error) {
	rows, err := c.Query(sql)
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 || len(rows[0]) < width {
		return nil, errors.New("the server's answer is shorter than expected")
	}
	return rows[0], nil
}

// Variables returns those of the named global variables that the server has.
func (c *Conn) Variables(names ...string) (map[string]string, error) {
	rows, err := c.Query("SHOW GLOBAL VARIABLES WHERE Variable_name IN ('" + strings.Join(names, "','") + "')")
	values := map[string]string{}
	for _, row := range rows {
		values[row[0]] = row[1]
	}
	return values, err
}

// Quote quotes an identifier.
func Quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// QuoteTable quotes a qualified table name.
func QuoteTable(name change.TableName) string { return Quote(name.Database) + "." + Quote(name.Name) }

// HasCode reports whether err is the server's error with one of these numbers.
func HasCode(err error, codes ...uint16) bool {
	refusal, ok := errors.AsType[*mysql.MyError](err)
	return ok && slices.Contains(codes, refusal.Code)
}

// QuoteText returns a string literal that is safe for any content and any sql_mode.
func QuoteText(text string) string { return fmt.Sprintf("_utf8mb4 X'%x'", text) }
