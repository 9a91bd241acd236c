package connector

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

var (
	errNoTables    = errors.New("a file:// source has no tables to read")
	errSeesNoTable = errors.New("the user sees no table that the stream captures: look at source.tables, and at `millrace check --print grants`")
)

// chooseTables returns the captured tables that match patterns, or all if there are none.
func (s *stream) chooseTables(tables []change.TableName, patterns []string) ([]change.TableName, error) {
	tables = slices.DeleteFunc(tables, func(name change.TableName) bool { return !s.filter.Table(name) })
	if len(patterns) == 0 {
		return tables, nil
	}
	for _, text := range patterns {
		pattern, err := change.ParsePatterns(text)
		if err == nil && !matchesAny(pattern, tables) {
			err = fmt.Errorf("%q matches no table that the stream captures", text)
		}
		if err != nil {
			return nil, &ConfigError{Key: "tables", Err: err}
		}
	}
	all, err := change.ParsePatterns(patterns...)
	return slices.DeleteFunc(tables, func(name change.TableName) bool { return !all.Match(name.String()) }), err
}

// capturedTables asks the first server that answers, whatever its settings.
func (s *stream) capturedTables(ctx context.Context) (_ []change.TableName, errs error) {
	for _, address := range s.addresses {
		if address.Dir != "" {
			return nil, errNoTables
		}
		tables, err := s.capturedOn(ctx, s.options.Dialer(address).Dial)
		if err == nil {
			return tables, nil
		}
		errs = together(errs, fmt.Errorf("list the tables of source %s: %w", address, err))
	}
	return nil, errs
}

// capturedOn lists a server's captured tables in order. Having none is an error,
// because a user who lacks grants sees none.
func (s *stream) capturedOn(ctx context.Context, dial func(context.Context) (*mysqlconn.Conn, error)) ([]change.TableName, error) {
	tables, err := listTables(ctx, dial)
	if err != nil {
		return nil, err
	}
	if tables, err = s.chooseTables(tables, nil); len(tables) == 0 {
		return nil, errSeesNoTable
	}
	slices.SortFunc(tables, func(a, b change.TableName) int { return strings.Compare(a.String(), b.String()) })
	return tables, err
}

// warnOfIdlePatterns keeps a slip of the pen from looking like a quiet database.
// It is only advice, so a server that does not answer is left to the stream.
func (s *stream) warnOfIdlePatterns(ctx context.Context, server *source.Server) {
	if tables, err := listTables(ctx, server.Dial); err == nil {
		s.warnOfIdleAmong(tables)
	}
}

func (s *stream) warnOfIdleAmong(tables []change.TableName) {
	warned := false
	for _, text := range s.config.Source.Tables {
		if pattern, err := change.ParsePatterns(text); err == nil && !matchesAny(pattern, tables) {
			s.log.Warn("a pattern in source.tables matches no table yet, or none that the user may see", "pattern", text)
			warned = true
		}
	}
	if !warned && !slices.ContainsFunc(tables, s.filter.Table) {
		s.log.Warn("the stream captures no table yet, or none that the user may see: `millrace check` tests the grants")
	}
}

func matchesAny(pattern change.Patterns, tables []change.TableName) bool {
	return slices.ContainsFunc(tables, func(name change.TableName) bool { return pattern.Match(name.String()) })
}

// listTables returns all that the user can see.
func listTables(ctx context.Context, dial func(context.Context) (*mysqlconn.Conn, error)) ([]change.TableName, error) {
	conn, err := dial(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return source.Tables(conn)
}
