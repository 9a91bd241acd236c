package sinks

import (
	"errors"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// MaxwellOptions tunes the maxwell format. The output keys have the names and
// defaults that they have in Maxwell.
type MaxwellOptions struct {
	// KeyFormat is Maxwell's kafka_key_format: "hash" or "array".
	KeyFormat string `yaml:"key_format" enum:"hash,array"`
	// KeyChange says what an update of the key becomes: one "update" under the
	// new key, as with Maxwell, or "split", a deletion and an insertion.
	KeyChange string `yaml:"key_change" enum:"split,update"`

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
		KeyFormat: "hash", KeyChange: "update", OutputNamingStrategy: "none",
		OutputCommitInfo: true, OutputXOffset: true, OutputNulls: true,
	}
}

func (e *Encoding) validateMaxwell() error {
	return errors.Join(
		checkChoice("maxwell.key_format", e.Maxwell.KeyFormat, "hash", "array"),
		checkChoice("maxwell.key_change", e.Maxwell.KeyChange, "split", "update"),
		checkChoice("maxwell.output_naming_strategy", e.Maxwell.OutputNamingStrategy, "none", "underscore_to_camelcase"),
	)
}

func (e *Encoding) newMaxwell(Env) change.Encoder { return invalidEncoder{errors.ErrUnsupported} }
