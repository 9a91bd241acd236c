package connector

import (
	"context"
	"strings"

	"github.com/millrace-cdc/millrace/connector/internal/admin"
	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
)

// SnapshotRequest asks a stream for a new snapshot of some tables.
type SnapshotRequest struct {
	// Tables has patterns as in source.tables. Each must match a captured table.
	Tables []string
	// Where is an SQL condition that chooses rows.
	Where string
}

// RequestSnapshot stores a request in the stream's state, and returns its id. A running stream
// accepts it within moments, and a stopped one when it starts. Shards are handled as by
// [Streams.RequestSnapshot].
func RequestSnapshot(ctx context.Context, config Config, request SnapshotRequest) (id string, err error) {
	return (&Streams{Configs: []Config{config}}).RequestSnapshot(ctx, request)
}

// RequestSnapshot stores a request for each stream that has one of the tables. With several
// streams, id lists the stored requests as STREAM:ID, even on error.
func (s *Streams) RequestSnapshot(ctx context.Context, request SnapshotRequest) (id string, err error) {
	all, err := specsOf(quiet, s.Configs...)
	if err != nil {
		return "", err
	}
	specs, tables, err := admin.SharePatterns(ctx, all, request.Tables)
	if err != nil {
		return "", err
	}
	ids, err := admin.Each(ctx, specs, func(ctx context.Context, spec *stream.Spec) ([]string, error) {
		id, err := admin.Request(ctx, spec, snapshot.Request{Tables: tables[spec], Where: request.Where})
		if err != nil {
			return nil, err
		} else if len(all) > 1 {
			id = spec.Name + ":" + id
		}
		return []string{id}, nil
	})
	return strings.Join(ids, ", "), err
}

// CancelSnapshots asks the stream to cancel the running snapshot and all waiting ones.
func CancelSnapshots(ctx context.Context, config Config) error {
	_, err := besideEach(ctx, config, func(ctx context.Context, spec *stream.Spec) ([]string, error) {
		_, err := admin.Request(ctx, spec, snapshot.Request{Cancel: true})
		return nil, err
	})
	return err
}
