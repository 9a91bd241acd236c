package source

import (
	"context"
	"fmt"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// ReadClock is pipeline.Clock.Read. It reads the time first, so that everything committed before
// that time precedes the returned end. It may be called after Follow.
func (s *Server) ReadClock(ctx context.Context) (end *change.Checkpoint, err error) {
	err = s.lend(ctx, func(conn *mysqlconn.Conn) error {
		row, err := conn.QueryRow("SELECT UTC_TIMESTAMP(6)", 1)
		if err != nil {
			return err
		}
		now, err := time.Parse(time.DateTime, row[0])
		if err != nil {
			return fmt.Errorf("read the server's clock: %w", err)
		}
		if end, err = s.BinlogEnd(conn); err == nil {
			end.CaughtUp = now
		}
		return err
	})
	return end, err
}
