package capture

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

var (
	// ErrNoTables rejects a command that needs a server when the source is binlog files.
	ErrNoTables    = errors.New("a file:// source has no tables to read")
	errSeesNoTable = errors.New("the source user sees no captured table: check source.tables, " +
		"and compare the user's grants with `millrace check --print grants`")
)

// ChooseTables returns the captured tables that match patterns, or all captured tables if patterns
// is empty.
func (f *Filter) ChooseTables(tables []change.TableName, patterns []string) ([]change.TableName, error) {
	tables = slices.DeleteFunc(tables, func(name change.TableName) bool { return !f.Table(name) })
	if len(patterns) == 0 {
		return tables, nil
	}
	for _, text := range patterns {
		pattern, err := change.ParsePatterns(text)
		if err == nil && !matchesAny(pattern, tables) {
			err = fmt.Errorf("%q matches no table that the stream captures", text)
		}
		if err != nil {
			return nil, &problem.ConfigError{Key: "tables", Err: err}
		}
	}
	all, err := change.ParsePatterns(patterns...)
	return slices.DeleteFunc(tables, func(name change.TableName) bool { return !all.Match(name.String()) }), err
}

// CapturedOn lists a server's captured tables in order. An empty list is an error, because that is
// what a user without grants sees.
func (f *Filter) CapturedOn(ctx context.Context, dial func(context.Context) (*mysqlconn.Conn, error)) ([]change.TableName, error) {
	tables, err := ListTables(ctx, dial)
	if err != nil {
		return nil, err
	}
	tables, err = f.ChooseTables(tables, nil)
	if len(tables) == 0 {
		return nil, errSeesNoTable
	}
	slices.SortFunc(tables, func(a, b change.TableName) int { return strings.Compare(a.String(), b.String()) })
	return tables, err
}

// WarnOfIdlePatterns warns about patterns that match no table, so that a typo does not look like an
// idle database. It ignores connection errors, which the stream itself handles.
func (f *Filter) WarnOfIdlePatterns(ctx context.Context, server *source.Server, log *slog.Logger) {
	if tables, err := ListTables(ctx, server.Dial); err == nil {
		f.warnOfIdleAmong(tables, log)
	}
}

func (f *Filter) warnOfIdleAmong(tables []change.TableName, log *slog.Logger) {
	warned := false
	for _, text := range f.Scope.Tables {
		if pattern, err := change.ParsePatterns(text); err == nil && !matchesAny(pattern, tables) {
			log.Warn("a pattern in source.tables matches no table yet, or none that the user can see", "pattern", text)
			warned = true
		}
	}
	if !warned && !slices.ContainsFunc(tables, f.Table) {
		log.Warn("the stream captures no table yet, or none that the user can see: `millrace check` tests the grants")
	}
}

func matchesAny(pattern change.Patterns, tables []change.TableName) bool {
	return slices.ContainsFunc(tables, func(name change.TableName) bool { return pattern.Match(name.String()) })
}

// ListTables returns all tables that the user can see.
func ListTables(ctx context.Context, dial func(context.Context) (*mysqlconn.Conn, error)) ([]change.TableName, error) {
	conn, err := dial(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return source.Tables(conn)
}
