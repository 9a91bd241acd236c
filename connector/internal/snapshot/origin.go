package snapshot

import (
	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// An origin is the server that rows are read from. It bounds a SELECT's position in the binlog from
// both sides.
type origin interface {
	// with runs work on a pooled connection.
	with(work func(*mysqlconn.Conn) error) error
	// await returns once a SELECT on conn will see every change that the window does not track.
	await(conn *mysqlconn.Conn, window *pipeline.Window) error
	// end returns a position in the source's binlog that is after everything that conn has seen.
	end(conn *mysqlconn.Conn) (*change.Checkpoint, error)
	// binlogEnd is end on a separate connection.
	binlogEnd() (*change.Checkpoint, error)
}

// fromSource reads the server that is streamed.
type fromSource struct{ *pool }

func (o fromSource) await(conn *mysqlconn.Conn, window *pipeline.Window) error {
	return o.server.AwaitVisible(o.ctx, conn, window.Forwarded)
}

func (o fromSource) end(conn *mysqlconn.Conn) (*change.Checkpoint, error) {
	return o.server.BinlogEnd(conn)
}
