// Package stream holds what a running stream and the admin commands share: the stream's Spec, its
// sinks and its state directory.
package stream

import (
	"context"
	"log/slog"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/connector/internal/capture"
	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/connector/internal/source"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

// Spec is a validated configuration, ready for use. Creating one does no I/O, and it is immutable.
type Spec struct {
	Name string
	// Shard is zero unless the stream is one of a configuration's shards.
	Shard sinks.Shard
	// Dir holds the stream's local state.
	Dir string
	// HTTP is the monitor's address, or empty.
	HTTP string
	Log  *slog.Logger

	// Addresses are the sources to fail over between.
	Addresses []mysqlconn.Address
	Source    source.Options
	TLS       sinks.TLS
	// ServerID is the one that was configured, or 0. Source has the one in use.
	ServerID uint32
	// Start is source.start as text, because an age is relative to the moment at which it is parsed.
	Start  string
	Filter *capture.Filter
	// ColumnRules is sinks.Env.ColumnRules.
	ColumnRules string

	Workers  int
	Buffer   int64
	Snapshot SnapshotSpec
	Verify   VerifySpec
	Sinks    []sinks.Config
}

// SnapshotSpec says what snapshots read, from where, and how much load they may put on that server.
type SnapshotSpec struct {
	// Replica is nil if snapshots read the source.
	Replica          *mysqlconn.Address
	Choice           snapshot.Choice
	Readers          int
	MaxRowsPerSecond int
	LockKeyless      bool
	ResyncAfterDDL   bool
}

// VerifySpec is the schedule on which a stream verifies itself. Every is 0 if it has none.
type VerifySpec struct {
	Every time.Duration
	// Tables is Patterns, compiled.
	Patterns []string
	Tables   change.Patterns
	Repair   bool
	// Siblings has the name, shard and sinks of each other shard.
	Siblings []*Spec
}

// Has reports whether a captured table is verified.
func (v VerifySpec) Has(table change.TableName) bool {
	return len(v.Patterns) == 0 || v.Tables.Match(table.String())
}

// safeName has no dots, because they separate the parts of a topic's name.
var safeName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)

// IsSafeName reports whether a name may become part of directory and topic names.
func IsSafeName(name string) bool { return safeName.MatchString(name) }

// SinkDir holds a sink's local state.
func (s *Spec) SinkDir(name string) string { return filepath.Join(s.Dir, "sinks", name) }

// existingTables returns Env.Tables, or nil for binlog files, which cannot list tables.
func (s *Spec) existingTables() func(context.Context, *change.Checkpoint) ([]change.TableName, error) {
	if s.readsFiles() {
		return nil
	}
	return s.tablesThatMayExist
}

// tablesThatMayExist lists the captured tables that the user sees, and those that the schema
// history has at the binlog's end. The user may merely lack a grant for a table, so only DDL proves
// that a table is gone.
func (s *Spec) tablesThatMayExist(ctx context.Context, from *change.Checkpoint) ([]change.TableName, error) {
	src, err := s.OpenAny(ctx)
	if err != nil {
		return nil, err
	}
	defer src.Close()
	visible, err := capture.ListTables(ctx, src.Server.Dial)
	if err != nil {
		return nil, err
	}
	tables := slices.DeleteFunc(visible, func(name change.TableName) bool { return !s.Filter.Table(name) })
	if from == nil {
		return tables, nil
	}
	end, err := src.End()
	if err != nil {
		return nil, err
	}
	definitions, err := src.FollowRenames(ctx, from, end, nil)
	if mysqlconn.IsLost(err) || err != nil && ctx.Err() != nil {
		return nil, err
	} else if err != nil { // a binlog that cannot be read proves nothing
		definitions = from.Definitions
	}
	return append(tables, pipeline.NewCatalog(src.Describe(), definitions).Tables(s.Filter)...), nil
}

// RestartSnapshot makes a checkpoint begin a snapshot. If the stream had an earlier checkpoint, the
// range between the two is recorded as a gap, and every captured table is copied.
func (s *Spec) RestartSnapshot(checkpoint, before *change.Checkpoint) error {
	state, err := snapshot.ParseState(checkpoint.Snapshot)
	if err != nil {
		return err
	}
	var gap *snapshot.Gap
	if before != nil {
		gap = &snapshot.Gap{From: source.DescribeCheckpoint(before), To: source.DescribeCheckpoint(checkpoint), GivenUp: time.Now().UTC().Truncate(time.Second)}
	}
	state.Restart(s.Filter.Scope, s.Snapshot.Choice, gap)
	checkpoint.Snapshot = state.Marshal()
	return nil
}
