package connector

import (
	"time"

	"github.com/millrace-cdc/millrace/sinks"
)

// Config describes one stream, or one for each of its Shards. Start from [DefaultConfig] or [LoadConfig].
type Config struct {
	// Name names the stream in topics, checkpoints and logs.
	Name string `yaml:"name"`
	// StateDir holds the stream's local state, in a folder named Name.
	StateDir string `yaml:"state_dir"`
	// HTTP is the address of metrics, health and the status page, which streams in
	// one process may share. With "" there are none.
	HTTP     string         `yaml:"http"`
	Source   SourceConfig   `yaml:"source"`
	Pipeline PipelineConfig `yaml:"pipeline"`
	Snapshot SnapshotConfig `yaml:"snapshot"`
	// Sinks receive every change. With none, messages go to standard output.
	Sinks []sinks.Config `yaml:"sinks"`

	// Shards, if set, makes a stream of each entry. See [Config.Split].
	Shards map[string]ShardConfig `yaml:"shards"`
	// Shard is set by Split.
	Shard sinks.Shard `yaml:"-"`
}

// SourceConfig says which binlog to read, and what of it.
type SourceConfig struct {
	// URL is mysql://user:password@host:port, or file:///folder for binlog files.
	URL string `yaml:"url" expand:"url"`
	// URLs stands in place of URL and lists the servers to fail over between.
	URLs []string `yaml:"urls" expand:"url"`
	// PasswordFile stands in place of the URL's password, and is read for each connection.
	PasswordFile string `yaml:"password_file"`
	// Auth is "aws-rds-iam" to log in with a token that the process's AWS identity signs. Empty means "password".
	Auth string    `yaml:"auth" enum:"password,aws-rds-iam"`
	TLS  sinks.TLS `yaml:"tls"`
	// ServerID is the replica's id. With 0, one is drawn at random.
	ServerID uint32 `yaml:"server_id"`
	// Tables and ExcludeTables match database.table, and ExcludeColumns matches
	// database.table.column, by glob or /regular expression/. No Tables means all
	// outside the system databases. In ExcludeColumns, a pattern after ! is an exception.
	Tables         []string `yaml:"tables"`
	ExcludeTables  []string `yaml:"exclude_tables"`
	ExcludeColumns []string `yaml:"exclude_columns"`
	// Databases, if set, keeps only the tables of the databases that it matches.
	Databases []string `yaml:"databases"`
	// IncludeColumns, if set, keeps only the columns that it matches and those of keys.
	IncludeColumns []string `yaml:"include_columns"`
	// MaskColumns are tried in order.
	MaskColumns []MaskConfig `yaml:"mask_columns"`
	// Filters choose rows. A table's rows must meet all that match the table.
	Filters []FilterConfig `yaml:"filters"`
	// SkipUnchanged drops an update in which no column that is sent has changed.
	SkipUnchanged bool `yaml:"skip_unchanged"`
	// Start is where a stream with no checkpoint begins.
	Start string `yaml:"start"`
	// SemiSync makes commits on the source wait until every sink holds them.
	SemiSync bool `yaml:"semi_sync"`
	// SchemaFile holds CREATE statements for the tables as they were at Start.
	SchemaFile string `yaml:"schema_file"`
	// Heartbeat is how often an idle server is asked to speak. Silence for ten
	// heartbeats is a dead link.
	Heartbeat time.Duration `yaml:"heartbeat"`
}

// PipelineConfig sizes the pipeline.
type PipelineConfig struct {
	// Workers is the number of decode workers. With 0 there is one for each core.
	Workers int `yaml:"workers"`
	// Buffer bounds raw and encoded bytes together.
	Buffer sinks.Size `yaml:"buffer"`
}

// SnapshotConfig says what snapshots read, from where, and how hard they may press that server.
type SnapshotConfig struct {
	// URL is a replica to read tables from in place of the source, whose TLS, Auth and PasswordFile it shares.
	URL string `yaml:"url" expand:"url"`
	// Tables are those that a stream copies at its start. None means all.
	// It is a pointer so that a SnapshotConfig can be compared.
	Tables *[]SnapshotTables `yaml:"tables"`
	// Readers is the number of chunks that are read at once.
	Readers int `yaml:"readers"`
	// MaxRowsPerSecond is 0 for no limit.
	MaxRowsPerSecond int `yaml:"max_rows_per_second"`
	// LockKeyless allows a brief table lock to begin the copy of a busy table that has no key.
	LockKeyless bool `yaml:"lock_keyless"`
	// ResyncAfterDDL sends the deletions, or copies the table, after DDL that removes or rewrites rows and logs none.
	ResyncAfterDDL bool `yaml:"resync_after_ddl"`
}

// DefaultConfig returns the defaults, which lack only a source.
func DefaultConfig() Config {
	return Config{
		Name:     "millrace",
		StateDir: "./millrace-state",
		Source:   SourceConfig{Start: "latest", Heartbeat: time.Second},
		Pipeline: PipelineConfig{Buffer: 32 * sinks.MiB},
		Snapshot: SnapshotConfig{Readers: 2},
	}
}
