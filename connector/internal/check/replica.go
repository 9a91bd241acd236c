package check

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

// Replica tests the server in snapshot.url against the source's definitions of tables.
func Replica(ctx context.Context, replica *source.Replica, stream Stream, tables []*change.Table) sinks.Findings {
	s := &server{Stream: stream}
	if err := s.runOnReplica(ctx, replica, tables); err != nil {
		s.Fail("connection", err.Error())
	}
	return s.Findings
}

func (s *server) runOnReplica(ctx context.Context, replica *source.Replica, tables []*change.Table) (err error) {
	if s.conn, err = replica.Dial(ctx); err != nil {
		return err
	}
	defer s.conn.Close()
	if err := s.describe(); err != nil {
		return err
	}
	var names, keyless []change.TableName
	for _, table := range tables {
		names = append(names, table.TableName)
		if len(table.Key) == 0 {
			keyless = append(keyless, table.TableName)
		}
	}
	state, err := replica.Vet(ctx, names)
	switch {
	case err != nil:
		s.Fail("replication", err.Error())
		return nil
	case state.IsSource:
		s.Warn("replication", "snapshot.url is the source itself, so snapshots still load the source", "put a replica in snapshot.url")
		return nil
	case state.Stopped != nil:
		s.Warn("replication", strings.Join(state.Stopped, "; ")+", so snapshots will wait", "on the replica: "+
			"START REPLICA;")
	case state.Delay > 0:
		s.Warn("replication", fmt.Sprintf("the replica is delayed by %s, so a snapshot waits that long before it begins", state.Delay))
	}
	s.Pass("replication", "the server replicates the source, and has no errant transactions")
	if state.Writable {
		s.Warn("read_only", "the replica is writable, so a snapshot would silently include changes made on "+
			"it without a GTID", s.set("read_only", "ON")...)
	}
	if keyless != nil && !s.LockKeyless {
		s.Warn("keys", "a snapshot of a table with no key waits until its writes pause for as long as "+
			"the replica lags: "+ListTables(keyless),
			"add a primary key, or set snapshot.lock_keyless: true to read the table from the source")
	}
	return s.conn.Patient(func() error { return s.compareTables(tables) })
}

// compareTables only warns about a difference, because the replica may be behind on DDL.
func (s *server) compareTables(tables []*change.Table) error {
	catalog := pipeline.NewCatalog(s.info, nil)
	var unreadable, different []change.TableName
	var fix []string
	for _, table := range tables {
		definition, err := s.definition(table.TableName)
		switch {
		case mysqlconn.IsLost(err):
			return err
		case denied(err):
			unreadable = append(unreadable, table.TableName)
			fix = append(fix, grantOn(table.Database, "SELECT", s.account))
			continue
		case err == nil:
			err = catalog.DefineTable(table.TableName, definition, nil)
		}
		var selection pipeline.Selection
		if err == nil {
			selection, err = catalog.Selection(table.TableName, s.Filter)
		}
		if err != nil || !slices.EqualFunc(selection.Table().Columns, table.Columns, storesAlike) {
			different = append(different, table.TableName)
		}
	}
	if unreadable != nil {
		// A GRANT that the replica logged would be an errant transaction.
		s.Fail("grants", "the user may not read "+ListTables(unreadable), append([]string{"SET sql_log_bin = 0;"}, slices.Compact(fix)...)...)
	}
	if different != nil {
		s.Warn("tables", "these tables are missing on the replica, or have other columns than on the source: "+
			ListTables(different),
			"use another replica, unless this one is only behind on DDL")
	}
	s.Pass("tables", fmt.Sprintf("%d to copy", len(tables)))
	return nil
}

func storesAlike(a, b change.Column) bool {
	return a.Name == b.Name && a.Type == b.Type && a.Length == b.Length && a.Scale == b.Scale && a.Unsigned == b.Unsigned &&
		a.Charset == b.Charset && slices.Equal(a.Labels, b.Labels)
}
