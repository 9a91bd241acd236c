package orphan

import (
	"context"
	"fmt"
	"slices"

	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

// successor is a shard's sender that can find the checkpoint that its sink had before the
// configuration was sharded. Unsharded returns nil if there is none, or if the sender may not read it.
type successor interface {
	Unsharded(context.Context) *change.Checkpoint
}

// refuseUnsharded prevents skipped changes when shards are added to a stream that has already run.
// A shard is a new stream, so it would start at the end of the binlog.
func refuseUnsharded(ctx context.Context, s *stream.Sinks) error {
	start, err := source.ParseStart(s.Spec.Start)
	if err != nil || s.Spec.Shard.Name == "" || !start.IsLatest() || slices.ContainsFunc(s.All, func(sink *stream.Sink) bool { return hasCheckpoint(ctx, sink) }) {
		return err
	}
	for _, sink := range s.All {
		sender, ok := sink.Sender.(successor)
		if !ok {
			continue
		}
		if former := sender.Unsharded(ctx); former != nil && mayFollow(ctx, s.Spec, former.Server) {
			return fmt.Errorf("%w: before it had shards, stream %s had read this server up to %s, and shard %s would skip all changes since. "+
				"Give the shard `start: %[3]s` or `start: snapshot`; or skip them with `millrace position set latest --shard %[4]s`",
				ErrOrphaned, s.Spec.Shard.Of, former.Position, s.Spec.Shard.Name)
		}
	}
	return nil
}

func hasCheckpoint(ctx context.Context, sink *stream.Sink) bool {
	inspector, ok := sink.Sender.(sinks.Inspector)
	if sink.Started || !ok {
		return sink.Held != nil
	}
	progress, _ := inspector.Inspect(ctx) // the sink's own check reports an error
	return progress.Checkpoint != nil || progress.Fallback != nil
}

// mayFollow is false only if each of the stream's sources is confirmed to be a different server.
func mayFollow(ctx context.Context, spec *stream.Spec, server string) bool {
	for _, address := range spec.Addresses {
		src, err := source.Open(ctx, address, spec.Source)
		if err != nil {
			return true
		}
		same := src.Describe().Identity == server
		src.Close()
		if same {
			return true
		}
	}
	return false
}
