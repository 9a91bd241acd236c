package source

import (
	"context"

	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// FollowRenames returns from's definitions after the DDL that lies between two
// checkpoints, with the renames that matter to a filter's column rules.
func (s *Source) FollowRenames(ctx context.Context, from, to *change.Checkpoint, filter pipeline.Filter) (*change.Definitions, error) {
	if err := s.CheckDelivered(ctx, from); err != nil {
		return nil, err
	}
	server := s.Describe()
	found, err := s.scanFrom(ctx, from, pipeline.Scan{
		Filter: filter, Starts: func(tx *change.Transaction) bool { return !server.Passed(to, tx) },
	})
	if err != nil {
		return nil, err
	}
	return found.Start.Definitions, nil
}
