package connector

import (
	"context"

	"github.com/millrace-cdc/millrace/connector/internal/admin"
	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
)

// SnapshotRequest asks a stream to copy tables again.
type SnapshotRequest struct {
	// Tables has patterns as in source.tables. Each must match a captured table.
	Tables []string
	// Where is an SQL condition that chooses rows.
	Where string
}

// RequestSnapshot leaves a request in the stream's state, and returns its id. A
// stream that runs takes it up within moments, and a stopped one when it starts.
func RequestSnapshot(ctx context.Context, config Config, request SnapshotRequest) (id string, err error) {
	return beside(ctx, config, func(ctx context.Context, spec *stream.Spec) (string, error) {
		return admin.Request(ctx, spec, snapshot.Request{Tables: request.Tables, Where: request.Where})
	})
}

// CancelSnapshots asks the stream to drop the copy under way and all that wait.
func CancelSnapshots(ctx context.Context, config Config) error {
	_, err := beside(ctx, config, func(ctx context.Context, spec *stream.Spec) (string, error) {
		return admin.Request(ctx, spec, snapshot.Request{Cancel: true})
	})
	return err
}
