package connector

import (
	"github.com/millrace-cdc/millrace/connector/internal/admin"
	"github.com/millrace-cdc/millrace/connector/internal/orphan"
	"github.com/millrace-cdc/millrace/connector/internal/problem"
	"github.com/millrace-cdc/millrace/connector/internal/source"
)

// ConfigError is one error in a configuration. [LoadConfig] and [Config.Validate]
// join all that they find, and errors.As yields the first.
type ConfigError struct {
	// File and Line are set as far as they are known.
	File string
	Line int
	// Key is a path such as "sinks[0].fallback.dir", or empty for the whole.
	Key string
	Err error
}

func (e *ConfigError) Error() string { return (*problem.ConfigError)(e).Error() }
func (e *ConfigError) Unwrap() error { return e.Err }

// configErrors returns nil, or the list joined as [*ConfigError] values.
func configErrors(list problem.List) error {
	return list.JoinAs(func(e *problem.ConfigError) error { return (*ConfigError)(e) })
}

// These errors say why a stream cannot resume from its checkpoint. Each needs an operator's decision.
var (
	// ErrPurged means that the source has purged changes that were not delivered.
	ErrPurged = source.ErrPurged
	// ErrDiverged means that the source's history differs from what was delivered.
	ErrDiverged = source.ErrDiverged
	// ErrBinlogGap means that a directory of binlog files lacks changes that were not delivered.
	ErrBinlogGap = source.ErrBinlogGap
	// ErrUnloggedReplica means that the source applies changes which its binlog lacks.
	ErrUnloggedReplica = source.ErrUnloggedReplica
)

// ErrNotNext rejects a move to "next" for a sink that has not yet received the transactions before
// the one to skip.
var ErrNotNext = admin.ErrNotNext

// ErrOrphaned means that a change to the sinks would leave a checkpoint or a fallback behind.
// [PlanCarry] and [PlanDrop] resolve it.
var ErrOrphaned = orphan.ErrOrphaned
