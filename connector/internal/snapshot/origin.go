package snapshot

import (
	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// An origin is the server that rows are read from. It ties a SELECT to the stream at both ends.
type origin interface {
	// with lends a connection.
	with(work func(*mysqlconn.Conn) error) error
	// await returns once a SELECT on conn will see all that the window does not note.
	await(conn *mysqlconn.Conn, window *pipeline.Window) error
	// end returns a place in the source's binlog that is past all that conn has seen.
	end(conn *mysqlconn.Conn) (*change.Checkpoint, error)
	// binlogEnd is end on a connection of its own.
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
