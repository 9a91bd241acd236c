package stream

import (
	"context"
	"fmt"
	"slices"

	"github.com/millrace-cdc/millrace/connector/internal/capture"
	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Replica returns the server of snapshot.url as a replica of the source, or nil.
func (s *Spec) Replica(server *source.Server) *source.Replica {
	if s.Snapshot.Replica == nil {
		return nil
	}
	return server.Replica(*s.Snapshot.Replica)
}

// VetReplica fails if snapshot.url could never serve some tables. An unreachable replica passes,
// because a snapshot waits for it.
func (s *Spec) VetReplica(ctx context.Context, server *source.Server, tables []change.TableName) error {
	replica := s.Replica(server)
	if replica == nil {
		return nil
	}
	_, err := replica.Vet(ctx, tables)
	if mysqlconn.IsLost(err) {
		s.Log.Warn("the replica in snapshot.url is unreachable; snapshots will wait for it", "replica", replica.String(), "error", err)
		return nil
	}
	return replica.Explain(err)
}

// VetSnapshots finds the errors in snapshot.tables and snapshot.url before a stream's first checkpoint.
func (s *Spec) VetSnapshots(ctx context.Context, server *source.Server) error {
	if s.Snapshot.Replica == nil && s.Snapshot.Choice.Patterns == nil {
		return nil
	}
	tables, err := capture.ListTables(ctx, server.Dial)
	if err != nil {
		return err
	}
	tables = slices.DeleteFunc(tables, func(name change.TableName) bool { return !s.Filter.Table(name) })
	for _, pattern := range s.Snapshot.Choice.Patterns {
		if _, err := s.Filter.ChooseTables(slices.Clone(tables), []string{pattern}); err != nil {
			s.Log.Warn("a pattern in snapshot.tables matches no table that the stream captures", "pattern", pattern)
		}
	}
	tables = s.Snapshot.Choice.Among(tables)
	if err := s.TryConditions(ctx, server, tables); err != nil {
		return err
	}
	return s.VetReplica(ctx, server, tables)
}

// TryConditions has the source validate the conditions of snapshot.tables.
func (s *Spec) TryConditions(ctx context.Context, server *source.Server, tables []change.TableName) error {
	conn, err := snapshot.Dial(ctx, server)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := s.Snapshot.Choice.Try(conn, tables); err != nil {
		return fmt.Errorf("snapshot.tables: %w", err)
	}
	return nil
}
