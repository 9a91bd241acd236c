package runner

import (
	"context"
	"encoding/json"
	"path/filepath"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/admin"
	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/sinks"
)

const (
	// chunksPerBuffer sizes chunks so that several fit a batch once they are encoded.
	chunksPerBuffer = 48
	// chunksPerShare sizes chunks so that one fits a stream's share of the pool when it can borrow
	// no more.
	chunksPerShare = 8
)

func (s *runner) newCopier(server *source.Server) (*snapshot.Copier, error) {
	var progress []json.RawMessage
	for _, sink := range s.sinks.All {
		progress = append(progress, sink.Held.Snapshot)
	}
	buffer := s.spec.Buffer
	return snapshot.NewCopier(snapshot.Options{
		Server: server, Scope: s.spec.Filter.Scope, Mailboxes: s.sinks.Mailboxes(), Log: s.spec.Log,
		Replica: s.spec.Replica(server), Choice: s.spec.Snapshot.Choice, Sweeper: admin.Sweeper{Sinks: s.sinks, Server: server},
		Readers: s.spec.Snapshot.Readers, MaxRowsPerSecond: s.spec.Snapshot.MaxRowsPerSecond,
		LockKeyless: s.spec.Snapshot.LockKeyless, SpoolDir: s.spillDir(),
		ChunkCost: int(min(buffer/chunksPerBuffer, s.pool.Share(buffer)/chunksPerShare, int64(2*sinks.MiB))),
	}, progress)
}

func (s *runner) spillDir() string { return filepath.Join(s.spec.Dir, "spill") }

// reportSnapshots reports the running snapshot's progress until ctx ends.
func (s *runner) reportSnapshots(ctx context.Context, report func(*snapshot.Status)) {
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
		if progress, ok := s.snapshotStatus(); ok && ctx.Err() == nil {
			running = true
			report(&progress)
		} else if running {
			running = false
			report(nil)
		}
	}
}

func (s *runner) logSnapshot(p *snapshot.Status) {
	switch {
	case p == nil:
	case p.Waits != "":
		s.spec.Log.Info("the snapshot is waiting", "table", p.Table, "because", p.Waits, "tables_left", p.TablesLeft)
	case TimeLeft(*p) == 0:
		s.spec.Log.Info("copying", "table", p.Table, "rows", p.Rows, "rows_per_second", int(p.RowsPerSecond), "tables_left", p.TablesLeft)
	default:
		s.spec.Log.Info("copying", "table", p.Table, "rows", p.Rows, "of_about", p.Estimate, "rows_per_second", int(p.RowsPerSecond),
			"time_left", TimeLeft(*p), "tables_left", p.TablesLeft)
	}
}

// snapshotStatus may be called from any goroutine.
func (s *runner) snapshotStatus() (status snapshot.Status, ok bool) {
	if copier := s.copier.Load(); copier != nil {
		return copier.Status()
	}
	return status, false
}

// TimeLeft estimates how long the table will take, or is 0 if that is not known.
func TimeLeft(p snapshot.Status) time.Duration {
	if p.RowsPerSecond < 1 || p.Estimate < p.Rows {
		return 0
	}
	return time.Duration(float64(p.Estimate-p.Rows)/p.RowsPerSecond) * time.Second
}
