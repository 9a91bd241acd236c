package source

import (
	"context"
	"fmt"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// This file makes a Server a pipeline.LiveServer. Each call opens its own connection, because a
// stream seldom needs one and should not keep it open.

// Define implements pipeline.LiveServer.
func (s *Server) Define(ctx context.Context, catalog *pipeline.Catalog, table change.TableName) error {
	conn, err := s.Dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	// Under semi-sync, DDL keeps its lock until the stream acknowledges it, and other commits wait meanwhile.
	if s.options.SemiSync {
		if err := conn.Exec("SET lock_wait_timeout = 1"); err != nil {
			return err
		}
	}
	return s.define(conn, catalog, []change.TableName{table})
}

// Binlog implements pipeline.LiveServer.
func (s *Server) Binlog(ctx context.Context, from change.Position) (pipeline.Source, error) {
	return s.read(ctx, from, change.GTIDSet{}, false)
}

// ConvertZone implements pipeline.LiveServer.
func (s *Server) ConvertZone(ctx context.Context, datetime, from, to string) (string, error) {
	conn, err := s.Dial(ctx)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	row, err := conn.QueryRow(fmt.Sprintf("SELECT CONVERT_TZ(%s, %s, %s)", mysqlconn.QuoteText(datetime), mysqlconn.QuoteText(from), mysqlconn.QuoteText(to)), 1)
	if err != nil {
		return "", err
	}
	return row[0], nil
}
