package source

import (
	"context"
	"fmt"

	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Next returns the one transaction that follows from, and the checkpoint after it.
func (s *Source) Next(ctx context.Context, from *change.Checkpoint) (*pipeline.Skipped, *change.Checkpoint, error) {
	found, err := s.scanFrom(ctx, from, pipeline.Scan{SkipOne: true})
	if err == nil && found.Skipped == nil {
		err = fmt.Errorf("no transaction follows %s", from.Position)
	}
	return found.Skipped, found.Start, err
}
