package connector

import (
	"context"

	"github.com/millrace-cdc/millrace/connector/internal/admin"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// ExportPosition returns the checkpoint from which another connector can take over a stopped
// stream. It fails if a change would then be lost, repeated or misread. The sink's name may be
// empty if all sinks are at the same position.
func ExportPosition(ctx context.Context, config Config, sink string) (*change.Checkpoint, error) {
	return beside(ctx, config, func(ctx context.Context, spec *stream.Spec) (*change.Checkpoint, error) {
		return admin.ExportPosition(ctx, spec, sink)
	})
}
