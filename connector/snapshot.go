package connector

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

// SnapshotProgress describes the copy that a running stream has under way.
type SnapshotProgress struct {
	Table change.TableName
	// Rows counts the table's rows so far. Estimate is the server's guess at all of them.
	Rows, Estimate uint64
	RowsPerSecond  float64
	// TablesLeft includes Table.
	TablesLeft int
	// Waits says why Table cannot be copied yet, if so. Then there is no rate.
	Waits string
}

// TimeLeft estimates how long the table will take, or is 0 if that is not known.
func (p SnapshotProgress) TimeLeft() time.Duration {
	if p.RowsPerSecond < 1 || p.Estimate < p.Rows {
		return 0
	}
	return time.Duration(float64(p.Estimate-p.Rows)/p.RowsPerSecond) * time.Second
}

const (
	// chunksPerBuffer sizes chunks so that several fit a batch once they are encoded.
	chunksPerBuffer = 48
	// chunksPerShare makes one fit the share of a stream that can borrow no more.
	chunksPerShare = 8
)

func (s *stream) newCopier(server *source.Server) (*snapshot.Copier, error) {
	var progress []json.RawMessage
	for _, sink := range s.sinks {
		progress = append(progress, sink.held.Snapshot)
	}
	buffer := int64(s.config.Pipeline.Buffer)
	return snapshot.NewCopier(snapshot.Options{
		Server: server, Scope: s.filter.scope, Mailboxes: s.mailboxes(), Log: s.log,
		Readers: s.config.Snapshot.Readers, MaxRowsPerSecond: s.config.Snapshot.MaxRowsPerSecond,
		LockKeyless: s.config.Snapshot.LockKeyless, SpoolDir: s.spillDir(),
		ChunkCost: int(min(buffer/chunksPerBuffer, s.pool.Share(buffer)/chunksPerShare, int64(2*sinks.MiB))),
	}, progress)
}

func (s *stream) spillDir() string { return filepath.Join(s.dir, "spill") }

// Passes implements pipeline.SelectiveSink.
func (s *sink) Passes(table change.TableName, op change.Op) bool {
	selective, ok := s.Sender.(sinks.Selective)
	return !ok || selective.Passes(table, op)
}

// mailboxes lists where requests can wait. New ones go to the first.
func (s *stream) mailboxes() (mailboxes []sinks.Mailbox) {
	for _, sink := range s.sinks {
		if mailbox, ok := sink.Sender.(sinks.Mailbox); ok {
			mailboxes = append(mailboxes, mailbox)
		}
	}
	return append(mailboxes, snapshot.Folder(filepath.Join(s.dir, "requests")))
}

// snapshotProgress may be called from any goroutine.
func (s *stream) snapshotProgress() (progress SnapshotProgress, ok bool) {
	if copier := s.copier.Load(); copier != nil {
		status, ok := copier.Status()
		return SnapshotProgress(status), ok
	}
	return progress, false
}

// reportSnapshots tells of the copy under way until ctx ends.
func (s *stream) reportSnapshots(ctx context.Context, report func(*SnapshotProgress)) {
	interval := 250 * time.Millisecond
	if report == nil {
		interval, report = 10*time.Second, s.logSnapshot
	}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for running := false; ctx.Err() == nil; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
		if progress, ok := s.snapshotProgress(); ok && ctx.Err() == nil {
			running = true
			report(&progress)
		} else if running {
			running = false
			report(nil)
		}
	}
}

func (s *stream) logSnapshot(p *SnapshotProgress) {
	switch {
	case p == nil:
	case p.Waits != "":
		s.log.Info("the snapshot waits", "table", p.Table, "because", p.Waits, "tables_left", p.TablesLeft)
	case p.TimeLeft() == 0:
		s.log.Info("copying", "table", p.Table, "rows", p.Rows, "rows_per_second", int(p.RowsPerSecond), "tables_left", p.TablesLeft)
	default:
		s.log.Info("copying", "table", p.Table, "rows", p.Rows, "of_about", p.Estimate, "rows_per_second", int(p.RowsPerSecond),
			"time_left", p.TimeLeft(), "tables_left", p.TablesLeft)
	}
}

// restartSnapshot makes a checkpoint begin a copy of every captured table. If the
// stream was somewhere else before, what lies between is recorded as a gap.
func (s *stream) restartSnapshot(checkpoint, before *change.Checkpoint) error {
	state, err := snapshot.ParseState(checkpoint.Snapshot)
	if err != nil {
		return err
	}
	var gap *snapshot.Gap
	if before != nil {
		gap = &snapshot.Gap{From: describe(before), To: describe(checkpoint), GivenUp: time.Now().UTC().Truncate(time.Second)}
	}
	state.Restart(s.filter.scope, gap)
	checkpoint.Snapshot = state.Marshal()
	return nil
}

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
	err = withStream(config, func(s *stream) error {
		if err := s.checkRequest(ctx, request); err != nil {
			return err
		}
		id, err = s.post(ctx, snapshot.Request{Tables: request.Tables, Where: request.Where})
		return err
	})
	return id, err
}

// CancelSnapshots asks the stream to drop the copy under way and all that wait.
func CancelSnapshots(ctx context.Context, config Config) error {
	return withStream(config, func(s *stream) error {
		_, err := s.post(ctx, snapshot.Request{Cancel: true})
		return err
	})
}

func (s *stream) post(ctx context.Context, request snapshot.Request) (id string, err error) {
	progress, err := s.inspect(ctx)
	if err != nil {
		return "", err
	}
	if err := s.checkHasRun(progress); err != nil {
		return "", err
	}
	return snapshot.Post(ctx, s.mailboxes()[0], request)
}

// checkHasRun keeps a wrong name or working directory from passing for a stream
// with nothing to do, and a request from being left where no stream looks.
func (s *stream) checkHasRun(progress []SinkProgress) error {
	if !slices.ContainsFunc(progress, func(p SinkProgress) bool { return p.Checkpoint != nil }) {
		return errors.New("the stream has no checkpoint: it has never run with this name and these sinks, or only to standard output; " +
			"to begin with a copy of its tables, run it with `start: snapshot`")
	}
	if _, local := s.mailboxes()[0].(snapshot.Folder); local {
		if _, err := os.Stat(s.dir); err != nil {
			return fmt.Errorf("with no Kafka sink, requests wait in the stream's state folder: %w; give the name and state_dir that it runs with", err)
		}
	}
	return nil
}

// checkRequest finds a request's faults now, when there is someone to tell.
func (s *stream) checkRequest(ctx context.Context, request SnapshotRequest) error {
	src, err := s.openAny(ctx)
	if err != nil {
		return err
	}
	defer src.Close()
	if src.Server == nil {
		return errNoTables
	}
	conn, err := snapshot.Dial(ctx, src.Server)
	if err != nil {
		return err
	}
	defer conn.Close()
	tables, err := conn.Tables()
	if err != nil {
		return err
	}
	if tables, err = s.chooseTables(tables, request.Tables); err != nil {
		return err
	}
	for _, table := range tables {
		trial := "SELECT 1 FROM " + source.QuoteTable(table) + " WHERE TRUE" + snapshot.And(request.Where) + " LIMIT 0"
		if err := conn.Patient(func() error { return conn.Exec(trial) }); err != nil {
			return fmt.Errorf("table %s: %w", table, err)
		}
	}
	return nil
}
