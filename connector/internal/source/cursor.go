package source

import (
	"context"
	"fmt"
	"regexp"
	"strconv"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

var cursorForm = regexp.MustCompile(`(?i)^(.*?)\s+events\s*=\s*(\d{1,18})(?:\s+rows\s*=\s*(\d{1,18}))?(\s+begun)?$`)

// parseCursor reads FILE:POS events=N, optionally followed by rows=M and begun.
func parseCursor(text string) (Start, bool) {
	match := cursorForm.FindStringSubmatch(text)
	if match == nil {
		return Start{}, false
	}
	position, err := change.ParsePosition(match[1])
	events, _ := strconv.ParseUint(match[2], 10, 64)
	rows, _ := strconv.ParseUint(match[3], 10, 64) // 0 if left out
	cursor := &pipeline.Cursor{Position: position, Events: events, Rows: rows, Begun: match[4] != ""}
	return Start{Position: position, Cursor: cursor}, err == nil
}

// locateCursor finds the first row or statement that another connector has not delivered.
func (s *Source) locateCursor(ctx context.Context, cursor pipeline.Cursor, catalog *pipeline.Catalog) (found pipeline.ScanResult, err error) {
	if found, err = s.scanTo(ctx, cursor.Position, nil); err != nil {
		return found, err
	}
	stream, err := s.read(ctx, found.Start.Position, change.GTIDSet{}, false)
	if err != nil {
		return found, err
	}
	defer context.AfterFunc(ctx, stream.Close)()
	definitions := catalog
	if definitions == nil {
		definitions = pipeline.NewCatalog(s.Describe(), nil)
	}
	next, partial, err := cursor.Resolve(stream, s.Describe(), definitions)
	if err != nil {
		return found, err
	}
	if found, err = s.scanTo(ctx, next, catalog); err != nil {
		return found, err
	}
	found.Start.Partial = partial
	return found, nil
}

// MaxwellPosition returns a client's position from Maxwell's table in a database.
func MaxwellPosition(c *mysqlconn.Conn, database, client string) (change.Position, error) {
	table := mysqlconn.Quote(database) + ".positions"
	// After a failover there is a row for each server, and the latest has the highest heartbeat.
	rows, err := c.Query("SELECT binlog_file, binlog_position FROM " + table + " WHERE CAST(client_id AS BINARY) = " + mysqlconn.QuoteText(client) +
		" ORDER BY last_heartbeat_read DESC LIMIT 1")
	if err != nil {
		return change.Position{}, err
	}
	if len(rows) == 0 {
		return change.Position{}, fmt.Errorf("%s has no row for the client_id %q", table, client)
	}
	return change.ParsePosition(rows[0][0] + ":" + rows[0][1])
}
