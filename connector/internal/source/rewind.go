package source

import (
	"context"
	"fmt"
	"slices"

	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Find returns the checkpoint of a start. Its table definitions must not be used.
func (s *Source) Find(ctx context.Context, start Start) (*change.Checkpoint, error) {
	if start.Cursor != nil { // counting rows may need table definitions
		return s.Locate(ctx, start)
	}
	found, err := s.locate(ctx, start, nil)
	return found.Start, err
}

// IsLive reports whether a start is a server's current position, for which the server can supply
// the table definitions.
func (s *Source) IsLive(start Start) bool { return s.Server != nil && start.atEnd() }

// DefinitionsAt derives the table definitions at one checkpoint from those at a known checkpoint
// and the binlog between the two. If the known checkpoint is the later one, the tables that DDL has
// touched in between are unknown.
func (s *Source) DefinitionsAt(ctx context.Context, at, known *change.Checkpoint) (*change.Definitions, error) {
	server := s.Describe()
	before, after := server.History().Reached(at, known), server.History().Reached(known, at)
	switch {
	case before && after:
		return known.Definitions, nil
	case before:
		found, err := s.scanFrom(ctx, known, pipeline.Scan{Starts: func(tx *change.Transaction) bool { return !server.Passed(at, tx) }})
		if err != nil {
			return nil, err
		}
		if server.MariaDB || found.Start.GTIDs.IsZero() || found.Start.GTIDs.ContainsAll(at.GTIDs) {
			return found.Start.Definitions, nil
		}
	case after:
		catalog := pipeline.NewCatalog(server, known.Definitions)
		_, err := s.scanFrom(ctx, at, pipeline.Scan{Catalog: catalog, Until: known, Starts: func(*change.Transaction) bool { return true }})
		return catalog.Definitions(), err
	}
	return nil, fmt.Errorf("the binlog does not lead from %s to %s", DescribeCheckpoint(known), DescribeCheckpoint(at))
}

// Rehearse runs a rehearsal from its checkpoint to the binlog's end.
func (s *Source) Rehearse(ctx context.Context, rehearsal pipeline.Rehearsal) (_ pipeline.Verdict, err error) {
	if rehearsal.Source, err = s.readToEnd(ctx, *rehearsal.From); err != nil {
		return pipeline.Verdict{}, err
	}
	defer context.AfterFunc(ctx, rehearsal.Source.Close)()
	rehearsal.Server = s.Describe()
	if s.Server != nil {
		rehearsal.Live = s.Server
	}
	return rehearsal.Run(ctx)
}

// ChangedSince lists the captured tables that DDL has changed since a checkpoint.
func (s *Source) ChangedSince(ctx context.Context, at *change.Checkpoint, filter pipeline.Filter) (changed []change.TableName, err error) {
	catalog := pipeline.NewCatalog(s.Describe(), at.Definitions)
	found, err := s.forgetTouched(ctx, at, catalog)
	if found.Forgotten == nil {
		return nil, err
	}
	for _, name := range found.Forgotten.Tables {
		if filter.Table(name) && !slices.Contains(changed, name) {
			changed = append(changed, name)
		}
	}
	return changed, err
}
