package pipeline

import (
	"errors"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// A TransactionError names a transaction that cannot be read, decoded or encoded. Every
// destination's checkpoint is right before it or inside it, unless the error comes with
// [ErrUndelivered] or the destination had passed it already.
type TransactionError struct {
	// Server identifies the server that Position belongs to.
	Server   string
	Position change.Position
	GTID     change.GTID
	Err      error
}

func (e *TransactionError) Error() string {
	text := "in the transaction at " + e.Position.String()
	if !e.GTID.IsZero() {
		text += " (GTID " + e.GTID.String() + ")"
	}
	return text + ": " + e.Err.Error()
}

func (e *TransactionError) Unwrap() error { return e.Err }

// A DefinitionError means that a table's definition is unknown at the position of some of its rows.
type DefinitionError struct {
	Table change.TableName
	Err   error
}

func (e *DefinitionError) Error() string {
	if errors.Is(e.Err, errAmbiguous) {
		return e.Err.Error() + "; if no temporary table has the name of a permanent table, set source.assume_no_shadowing and restart, which skips nothing; " +
			"otherwise, only if the table has not changed since this position, " + rereadAdvice(e.Table) +
			"; or skip to the current position and snapshot all tables with `millrace position set snapshot`"
	}
	return e.Err.Error() + "; to recover, set source.schema_file to a schema dump of that time and rewind to it with `millrace position set`; or skip to the current position and snapshot all tables with `millrace position set snapshot`; or, only if the table has not changed since this position, " + rereadAdvice(e.Table)
}

func (e *DefinitionError) Unwrap() error { return e.Err }

// ErrUndelivered accompanies a [TransactionError] if the earlier transactions were not
// delivered. That happens if a sink failed, an encoder was still waiting, or the stream
// was stopped.
var ErrUndelivered = errors.New("earlier transactions have not been delivered yet: run the stream again before you skip this one")

// ErrChunk marks a snapshot row that cannot be decoded or encoded. The row belongs to no transaction.
//
// Deprecated: Exported only for Millrace's own packages.
var ErrChunk = errors.New("the row is from a snapshot, so skipping a transaction does not help: " +
	"fix the cause, or cancel the snapshot with `millrace snapshot cancel`")

// errInterrupted is the error of a wait or Send that the pipeline cancelled during shutdown.
var errInterrupted = errors.New("interrupted")
