package connector

import (
	"time"

	"github.com/millrace-cdc/millrace/sinks"
)

// Config describes one stream, or one for each of its Shards. Start from [DefaultConfig] or [LoadConfig].
type Config struct {
	// Name names the stream in topics, checkpoints and logs.
	Name string `yaml:"name"`
	// StateDir holds the stream's local state, in a subdirectory named Name.
	StateDir string `yaml:"state_dir"`
	// HTTP is the listen address for metrics, health and the status page. Streams in one process
	// may share it. Empty disables HTTP.
	HTTP     string         `yaml:"http"`
	Source   SourceConfig   `yaml:"source"`
	Pipeline PipelineConfig `yaml:"pipeline"`
	Snapshot SnapshotConfig `yaml:"snapshot"`
	Verify   VerifyConfig   `yaml:"verify"`
	// Sinks receive every change. With none, messages go to standard output.
	Sinks []sinks.Config `yaml:"sinks"`

	// Shards, if set, makes a stream of each entry. See [Config.Split].
	Shards map[string]ShardConfig `yaml:"shards"`
	// Shard is set by Split.
	Shard    sinks.Shard `yaml:"-"`
	siblings []sibling
}

// SourceConfig says which binlog to read, and what to capture from it.
type SourceConfig struct {
	// URL is mysql://user:password@host:port, or file:///dir for binlog files.
	URL string `yaml:"url" expand:"url"`
	// URLs is an alternative to URL. It lists the servers to fail over between.
	URLs []string `yaml:"urls" expand:"url"`
	// PasswordFile is an alternative to a password in the URL. It is read for each connection.
	PasswordFile string `yaml:"password_file"`
	// Auth is "aws-rds-iam" to log in with a token that the process's AWS identity signs. Empty means "password".
	Auth string    `yaml:"auth" enum:"password,aws-rds-iam"`
	TLS  sinks.TLS `yaml:"tls"`
	// ServerID is the server_id that the stream uses as a replica. With 0, a random one is used.
	ServerID uint32 `yaml:"server_id"`
	// Tables and ExcludeTables match database.table, and ExcludeColumns matches
	// database.table.column, by glob or /regular expression/. Empty Tables means all tables outside
	// the system databases. In ExcludeColumns, a pattern after ! is an exception.
	Tables         []string `yaml:"tables"`
	ExcludeTables  []string `yaml:"exclude_tables"`
	ExcludeColumns []string `yaml:"exclude_columns"`
	// Databases, if set, keeps only the tables of the databases that it matches.
	Databases []string `yaml:"databases"`
	// IncludeColumns, if set, keeps only the columns that it matches and key columns.
	IncludeColumns []string `yaml:"include_columns"`
	// MaskColumns are tried in order.
	MaskColumns []MaskConfig `yaml:"mask_columns"`
	// Filters select rows. A row must meet every filter that matches its table.
	Filters []FilterConfig `yaml:"filters"`
	// SkipUnchanged drops an update in which no column that is sent has changed.
	SkipUnchanged bool `yaml:"skip_unchanged"`
	// Start is where a stream with no checkpoint begins.
	Start string `yaml:"start"`
	// SemiSync makes commits on the source wait until every sink has stored them.
	SemiSync bool `yaml:"semi_sync"`
	// SchemaFile holds CREATE statements for the tables as they were at Start.
	SchemaFile string `yaml:"schema_file"`
	// AssumeNoShadowing says that no temporary table has the name of a permanent table.
	AssumeNoShadowing bool `yaml:"assume_no_shadowing"`
	// Heartbeat is how often an idle server sends a heartbeat. After ten missed heartbeats the
	// connection is considered dead.
	Heartbeat time.Duration `yaml:"heartbeat"`
}

// PipelineConfig sizes the pipeline.
type PipelineConfig struct {
	// Workers is the number of decode workers. With 0 there is one per core.
	Workers int `yaml:"workers"`
	// Buffer bounds raw and encoded bytes together.
	Buffer sinks.Size `yaml:"buffer"`
}

// SnapshotConfig says what snapshots read, from where, and how much load they may put on that server.
type SnapshotConfig struct {
	// URL is a replica to read tables from instead of the source. It uses the source's TLS, Auth
	// and PasswordFile.
	URL string `yaml:"url" expand:"url"`
	// Tables are the tables of the initial snapshot. Empty means all. It is a pointer so that
	// SnapshotConfig stays comparable.
	Tables *[]SnapshotTables `yaml:"tables"`
	// Readers is the number of chunks that are read at once.
	Readers int `yaml:"readers"`
	// MaxRowsPerSecond is 0 for no limit.
	MaxRowsPerSecond int `yaml:"max_rows_per_second"`
	// LockKeyless allows a brief table lock to start the snapshot of a busy table that has no key.
	LockKeyless bool `yaml:"lock_keyless"`
	// ResyncAfterDDL sends the deletions, or copies the table, after DDL that removes or rewrites rows and logs none.
	ResyncAfterDDL bool `yaml:"resync_after_ddl"`
}

// DefaultConfig returns the defaults. The caller must still set a source.
func DefaultConfig() Config {
	return Config{
		Name:     "millrace",
		StateDir: "./millrace-state",
		Source:   SourceConfig{Start: "latest", Heartbeat: time.Second},
		Pipeline: PipelineConfig{Buffer: 32 * sinks.MiB},
		Snapshot: SnapshotConfig{Readers: 2},
	}
}
