package sinks

import (
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format/maxwell"
	"github.com/millrace-cdc/millrace/sinks/internal/setting"
)

// MaxwellOptions tunes the maxwell format. The output keys have the names and
// defaults that they have in Maxwell.
type MaxwellOptions struct {
	// KeyFormat is Maxwell's kafka_key_format: "hash" or "array".
	KeyFormat string `yaml:"key_format" enum:"hash,array"`
	// KeyChange says what a key update becomes: "update" for one update under the new key,
	// as in Maxwell, or "split" for a delete and an insert. Tombstones need the delete, so
	// they imply "split".
	KeyChange string `yaml:"key_change" enum:"split,update"`
	// SnapshotType is the type of a snapshot's rows: "bootstrap-insert", as with Maxwell,
	// or "insert" for readers that do not know that type, such as Flink's.
	SnapshotType string `yaml:"snapshot_type" enum:"bootstrap-insert,insert"`
	// BootstrapMarkers sends bootstrap-start and bootstrap-complete around each table's snapshot.
	BootstrapMarkers bool `yaml:"bootstrap_markers" json:",omitempty"`

	OutputCommitInfo        bool `yaml:"output_commit_info"`         // xid and commit
	OutputXOffset           bool `yaml:"output_xoffset"`             // the row's number in its transaction
	OutputBinlogPosition    bool `yaml:"output_binlog_position"`     // position
	OutputGTIDPosition      bool `yaml:"output_gtid_position"`       // gtid
	OutputServerID          bool `yaml:"output_server_id"`           // server_id
	OutputThreadID          bool `yaml:"output_thread_id"`           // thread_id
	OutputPushTimestamp     bool `yaml:"output_push_timestamp"`      // push_ts
	OutputPrimaryKeys       bool `yaml:"output_primary_keys"`        // primary_key
	OutputPrimaryKeyColumns bool `yaml:"output_primary_key_columns"` // primary_key_columns
	OutputNulls             bool `yaml:"output_nulls"`               // the columns that are NULL
	// OutputNamingStrategy is "none" or "underscore_to_camelcase".
	OutputNamingStrategy string `yaml:"output_naming_strategy" enum:"none,underscore_to_camelcase"`
}

func defaultMaxwell() MaxwellOptions {
	return MaxwellOptions{
		KeyFormat: "hash", KeyChange: "update", SnapshotType: "bootstrap-insert", OutputNamingStrategy: "none",
		OutputCommitInfo: true, OutputXOffset: true, OutputNulls: true,
	}
}

func (e *Encoding) validateMaxwell(problems *setting.Problems) {
	checkChoice(problems, "maxwell.key_format", e.Maxwell.KeyFormat, "hash", "array")
	checkChoice(problems, "maxwell.key_change", e.Maxwell.KeyChange, "split", "update")
	checkChoice(problems, "maxwell.snapshot_type", e.Maxwell.SnapshotType, "bootstrap-insert", "insert")
	checkChoice(problems, "maxwell.output_naming_strategy", e.Maxwell.OutputNamingStrategy, "none", "underscore_to_camelcase")
}

func (e *Encoding) newMaxwell(env Env) change.Encoder {
	return maxwell.NewEncoder(e.maxwellOptions(env))
}

func (e *Encoding) maxwellOptions(env Env) maxwell.Options {
	o := &e.Maxwell
	return maxwell.Options{
		Options:           e.options(env),
		ArrayKeys:         setting.Fold(o.KeyFormat) == "array",
		SplitKeyChanges:   setting.Fold(o.KeyChange) == "split" || e.Tombstones,
		PlainSnapshots:    setting.Fold(o.SnapshotType) == "insert",
		CamelCase:         setting.Fold(o.OutputNamingStrategy) == "underscore_to_camelcase",
		CommitInfo:        o.OutputCommitInfo,
		XOffset:           o.OutputXOffset,
		Position:          o.OutputBinlogPosition,
		GTID:              o.OutputGTIDPosition,
		ServerID:          o.OutputServerID,
		ThreadID:          o.OutputThreadID,
		PushTimestamp:     o.OutputPushTimestamp,
		PrimaryKeys:       o.OutputPrimaryKeys,
		PrimaryKeyColumns: o.OutputPrimaryKeyColumns,
		Nulls:             o.OutputNulls,
	}
}
