package snapshot

import (
	"context"

	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Live returns the server for the stream's own queries. Under a connection limit, those take one of
// the snapshot's connections. That costs nothing, because the snapshot waits for the stream anyway.
func (c *Copier) Live() pipeline.LiveServer { return live{c.Server, c.conns} }

type live struct {
	server pipeline.LiveServer
	conns  *pool
}

func (l live) Define(ctx context.Context, catalog *pipeline.Catalog, table change.TableName) error {
	return l.conns.yieldTo(ctx, func() error { return l.server.Define(ctx, catalog, table) })
}

func (l live) Binlog(ctx context.Context, from change.Position) (binlog pipeline.Source, err error) {
	err = l.conns.yieldTo(ctx, func() error {
		binlog, err = l.server.Binlog(ctx, from)
		return err
	})
	return binlog, err
}

func (l live) ConvertZone(ctx context.Context, datetime, from, to string) (converted string, err error) {
	err = l.conns.yieldTo(ctx, func() error {
		converted, err = l.server.ConvertZone(ctx, datetime, from, to)
		return err
	})
	return converted, err
}
