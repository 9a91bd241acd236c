package snapshot

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline/backoff"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Connections returns how many connections a snapshot uses if the server allows them: one for each
// reader and one for planning. A snapshot can run with just one.
func Connections(readers int) int { return readers + 1 }

// pool lends connections. If the server refuses another connection, work waits for the open ones.
// So a caller that holds one must not wait for a second.
type pool struct {
	ctx    context.Context // set before the first loan
	server *source.Server
	dial   func() (*mysqlconn.Conn, error)
	log    *slog.Logger
	most   int

	mu sync.Mutex
	// returned is signalled when a connection is no longer lent.
	returned *sync.Cond
	idle     []*mysqlconn.Conn
	// lent includes the connections that are being opened.
	lent int
	// refused is when the server last refused a connection because of its connection limit.
	refused time.Time
}

// refusalHolds is how long a pool does not try to grow after a refusal.
const refusalHolds = 10 * time.Second

func newPool(options Options) *pool {
	p := &pool{server: options.Server, log: options.Log, most: Connections(options.Readers)}
	p.dial = func() (*mysqlconn.Conn, error) { return Dial(p.ctx, p.server) }
	p.returned = sync.NewCond(&p.mu)
	return p
}

// with runs work on a pooled connection. After an error the connection may be in the middle of a
// result, so it is closed.
func (p *pool) with(work func(*mysqlconn.Conn) error) error {
	conn, err := p.take()
	if err != nil {
		return err
	}
	err = conn.Patient(func() error { return work(conn) })
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		conn.Close()
	} else {
		p.idle = append(p.idle, conn)
	}
	p.lent--
	p.returned.Broadcast()
	return err
}

func (p *pool) take() (*mysqlconn.Conn, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		for len(p.idle) == 0 && (p.lent == p.most || p.lent > 0 && time.Since(p.refused) < refusalHolds) {
			p.returned.Wait()
		}
		p.lent++
		if last := len(p.idle) - 1; last >= 0 {
			conn := p.idle[last]
			p.idle = p.idle[:last]
			return conn, nil
		}
		p.mu.Unlock()
		conn, err := p.dial()
		p.mu.Lock()
		if err == nil {
			return conn, nil
		}
		p.lent--
		p.returned.Broadcast()
		if !mysqlconn.IsConnectionLimit(err) {
			return nil, err
		}
		if p.refused.IsZero() {
			p.log.Warn("the server allows no more connections; the snapshot continues with fewer, or waits if it has none",
				"wanted", p.most, "error", err)
		}
		p.refused = time.Now()
		if p.lent+len(p.idle) == 0 {
			return nil, err
		}
	}
}

// hangUp closes the connections that are not lent.
func (p *pool) hangUp() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.idle {
		conn.Close()
	}
	p.idle = nil
}

// yieldTo runs work, which opens its own connection. While the server refuses that connection
// because of its limit, the pool closes its idle ones and retries. The server takes a moment to
// notice closed connections.
func (p *pool) yieldTo(ctx context.Context, work func() error) error {
	const tries, pause = 20, 100 * time.Millisecond
	err := work()
	for try := 1; try < tries && mysqlconn.IsConnectionLimit(err); try++ {
		p.hangUp()
		backoff.Sleep(ctx, pause)
		err = work()
	}
	return err
}

func (p *pool) binlogEnd() (end *change.Checkpoint, err error) {
	err = p.with(func(conn *mysqlconn.Conn) (err error) {
		end, err = p.server.BinlogEnd(conn)
		return err
	})
	return end, cmp.Or(p.ctx.Err(), err)
}

// Dialer is a source.Server or a source.Replica.
type Dialer interface {
	Dial(context.Context) (*mysqlconn.Conn, error)
}

// Dial opens a connection for reading tables.
func Dial(ctx context.Context, server Dialer) (*mysqlconn.Conn, error) {
	conn, err := server.Dial(ctx)
	if err != nil {
		return nil, err
	}
	// A key may be an invalid date. REPEATABLE READ is the only isolation level that both keeps a
	// read view and takes no row locks, and the server may default to another.
	err = conn.Exec("SET sql_mode = 'ALLOW_INVALID_DATES'")
	if err == nil {
		err = conn.Exec("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}
