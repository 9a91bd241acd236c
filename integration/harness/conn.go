package harness

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
)

// A Conn is one utf8mb4 session as root, through another driver than the
// product's. A query may hold several statements, and ? stands for an argument.
// Every method but Try ends the test on an error.
type Conn struct {
	t       testing.TB
	version Version
	pool    *sql.DB
	session *sql.Conn
}

// Connect opens a session, in a database unless that is "". It is closed when the test ends.
func (m *MySQL) Connect(t testing.TB, database string) *Conn {
	t.Helper()
	pool, err := m.open(database)
	must(t, err)
	session, err := pool.Conn(context.Background())
	must(t, err)
	c := &Conn{t: t, version: m.Version, pool: pool, session: session}
	t.Cleanup(c.Close)
	return c
}

// NewDatabase creates a database with a fresh name. It is dropped when the test ends.
func (m *MySQL) NewDatabase(t testing.TB) string {
	t.Helper()
	name := Name("db")
	must(t, m.exec("CREATE DATABASE "+name))
	// A private server may be down by then, and takes the database with it anyway.
	t.Cleanup(func() { _ = m.exec("SET lock_wait_timeout = 5; DROP DATABASE IF EXISTS " + name) })
	return name
}

func (m *MySQL) open(database string) (*sql.DB, error) {
	config := mysql.NewConfig()
	config.User, config.Net, config.Addr, config.DBName = "root", "tcp", m.Addr, database
	config.MultiStatements, config.InterpolateParams = true, true
	config.MaxAllowedPacket = 256 << 20
	config.ReadTimeout = patience
	config.Logger = &mysql.NopLogger{}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}

// exec runs a query in a session of its own.
func (m *MySQL) exec(query string) error {
	pool, err := m.open("")
	if err != nil {
		return err
	}
	defer pool.Close()
	_, err = pool.Exec(query)
	return err
}

func (m *MySQL) ping() error { return m.exec("DO 1") }

// Close ends the session, as a client that disconnects does.
func (c *Conn) Close() {
	c.session.Close()
	c.pool.Close()
}

// Try runs a query and returns its error. Other goroutines than the test's may call it.
func (c *Conn) Try(query string, args ...any) error {
	if _, err := c.session.ExecContext(context.Background(), query, args...); err != nil {
		return fmt.Errorf("%w\nin: %.500s", err, query)
	}
	return nil
}

// Exec runs a query.
func (c *Conn) Exec(query string, args ...any) {
	c.t.Helper()
	must(c.t, c.Try(query, args...))
}

// Rows returns a query's result as text.
func (c *Conn) Rows(query string, args ...any) [][]sql.NullString {
	c.t.Helper()
	rows, err := c.session.QueryContext(context.Background(), query, args...)
	if err != nil {
		c.t.Fatalf("%v\nin: %.500s", err, query)
	}
	defer rows.Close()
	columns, err := rows.Columns()
	must(c.t, err)

	var result [][]sql.NullString
	targets := make([]any, len(columns))
	for rows.Next() {
		row := make([]sql.NullString, len(columns))
		for i := range row {
			targets[i] = &row[i]
		}
		must(c.t, rows.Scan(targets...))
		result = append(result, row)
	}
	must(c.t, rows.Err())
	return result
}

// Value returns the first column of a query's first row, and "" for NULL.
func (c *Conn) Value(query string, args ...any) string {
	c.t.Helper()
	return c.firstRow(query, args...)[0].String
}

// BinlogEnd returns the position at which the server will log next.
func (c *Conn) BinlogEnd() (file string, offset uint64) {
	c.t.Helper()
	query := "SHOW MASTER STATUS"
	if c.version == MySQL84 || c.version == MySQL96 {
		query = "SHOW BINARY LOG STATUS"
	}
	row := c.firstRow(query)
	offset, err := strconv.ParseUint(row[1].String, 10, 64)
	must(c.t, err)
	return row[0].String, offset
}

func (c *Conn) firstRow(query string, args ...any) []sql.NullString {
	c.t.Helper()
	rows := c.Rows(query, args...)
	if len(rows) == 0 {
		c.t.Fatalf("no row from %s", query)
	}
	return rows[0]
}

// Quote returns a name as an SQL identifier.
func Quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }
