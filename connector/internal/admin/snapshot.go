package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/millrace-cdc/millrace/connector/internal/capture"
	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/connector/internal/stream"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Request stores a request in the stream's state, and returns its id.
func Request(ctx context.Context, spec *stream.Spec, request snapshot.Request) (id string, err error) {
	if !request.Cancel {
		if err := checkRequest(ctx, spec, request); err != nil {
			return "", err
		}
	}
	return stream.WithSinks(spec, func(s *stream.Sinks) (string, error) { return post(ctx, s, request) })
}

// StoredSnapshots is the snapshot state of the sink that is furthest behind.
type StoredSnapshots struct {
	State *snapshot.State
	// Requests are the pending requests in the mailboxes, by id.
	Requests map[string][]byte
}

// Snapshots returns the stored snapshot state. It fails for a stream that has no checkpoint.
func Snapshots(ctx context.Context, spec *stream.Spec) (StoredSnapshots, error) {
	return stream.WithSinks(spec, func(s *stream.Sinks) (StoredSnapshots, error) { return storedSnapshots(ctx, s) })
}

func storedSnapshots(ctx context.Context, s *stream.Sinks) (status StoredSnapshots, err error) {
	// A request is removed from its mailbox only after its job is stored. Reading the requests both
	// before and after the checkpoints finds it in either kind of mailbox.
	requests := s.Requests()
	progress, err := inspect(ctx, s)
	if err != nil {
		return status, err
	}
	if err := checkHasRun(s, progress); err != nil {
		return status, err
	}
	maps.Copy(requests, s.Requests())
	var behind *change.Checkpoint
	for _, sink := range progress {
		if sink.Checkpoint != nil && (behind == nil || sink.Checkpoint.Seq < behind.Seq) {
			behind = sink.Checkpoint
		}
	}
	state, err := snapshot.ParseState(behind.Snapshot)
	return StoredSnapshots{state, requests}, err
}

func post(ctx context.Context, s *stream.Sinks, request snapshot.Request) (id string, err error) {
	progress, err := inspect(ctx, s)
	if err != nil {
		return "", err
	}
	if err := checkHasRun(s, progress); err != nil {
		return "", err
	}
	return snapshot.Post(ctx, s.Mailboxes()[0], request)
}

// checkHasRun fails for a stream that has no checkpoint. Otherwise a wrong name or working
// directory would look like an idle stream, and a request would be stored where no stream reads it.
func checkHasRun(s *stream.Sinks, progress []SinkProgress) error {
	if !slices.ContainsFunc(progress, func(p SinkProgress) bool { return p.Checkpoint != nil }) {
		return errors.New("the stream has no checkpoint: it has never run with this name and these sinks, " +
			"or only to standard output; to begin with a snapshot, run it with `start: snapshot`")
	}
	if _, local := s.Mailboxes()[0].(snapshot.Folder); local {
		if _, err := os.Stat(s.Spec.Dir); err != nil {
			return fmt.Errorf("without a Kafka sink, requests are stored in the stream's state directory: %w; "+
				"give the name and state_dir that the stream runs with", err)
		}
	}
	return nil
}

// checkRequest validates a request now, while the user is there to see the error.
func checkRequest(ctx context.Context, spec *stream.Spec, request snapshot.Request) error {
	src, err := spec.OpenAny(ctx)
	if err != nil {
		return err
	}
	defer src.Close()
	if src.Server == nil {
		return capture.ErrNoTables
	}
	conn, err := snapshot.Dial(ctx, src.Server)
	if err != nil {
		return err
	}
	defer conn.Close()
	tables, err := source.Tables(conn)
	if err != nil {
		return err
	}
	if tables, err = spec.Filter.ChooseTables(tables, request.Tables); err != nil {
		return err
	}
	for _, table := range tables {
		if err := snapshot.TryCondition(conn, table, request.Where); err != nil {
			return err
		}
	}
	conn.Close() // a command uses at most two connections
	return spec.VetReplica(ctx, src.Server, tables)
}
