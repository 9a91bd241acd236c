package check

import (
	"context"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Definitions returns the captured tables that can be read now. Server reports why the others
// cannot be read.
func Definitions(ctx context.Context, dialer mysqlconn.Dialer, filter pipeline.Filter) (tables []*change.Table) {
	conn, err := dialer.Dial(ctx)
	if err != nil {
		return nil
	}
	defer conn.Close()
	variables, _ := conn.Variables("version") // after an error, no table is listed either
	catalog := pipeline.NewCatalog(source.ParseVersion(variables["version"]), nil)
	visible, _ := source.Tables(conn)
	for _, name := range visible {
		if !filter.Table(name) {
			continue
		}
		row, err := conn.QueryRow("SHOW CREATE TABLE "+mysqlconn.QuoteTable(name), 2)
		if err != nil || catalog.DefineTable(name, row[1], nil) != nil {
			continue
		}
		if selection, err := catalog.Selection(name, filter); err == nil {
			tables = append(tables, selection.Table())
		}
	}
	return tables
}
