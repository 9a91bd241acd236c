package connector

import (
	"context"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// MaxwellPosition returns the position that a client of Maxwell has stored in a database of the
// server at config.URL. Everything before it is delivered, so a stream takes over with the start
// "FILE:POS events=0".
//
// Deprecated: Exported only for Millrace's own packages.
func MaxwellPosition(ctx context.Context, config SourceConfig, database, client string) (change.Position, error) {
	address, err := mysqlconn.ParseURL(config.URL)
	if err != nil {
		return change.Position{}, err
	}
	conn, err := source.Options{Security: config.security(), Heartbeat: config.Heartbeat}.Dialer(address).Dial(ctx)
	if err != nil {
		return change.Position{}, err
	}
	defer conn.Close()
	return source.MaxwellPosition(conn, database, client)
}
