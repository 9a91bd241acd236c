// Package format holds what the message formats share: JSON text, values, keys and a
// cache of what they derive from a table. Each format is a subpackage.
//
// The Append functions may write to dst's spare capacity beyond what they return.
package format

import "github.com/millrace-cdc/millrace/pipeline/change"

// Options are the options that every format honours.
type Options struct {
	// Tombstones follows each deletion of a keyed row with a null value.
	Tombstones bool
	// KeyDatabase and KeyTable put the table's names into its keys.
	KeyDatabase, KeyTable bool
	// NullZeroDates nulls the dates that IsZeroDate reports, except in keys.
	NullZeroDates bool
	// Query adds a row's statement, truncated to MaxQueryLength UTF-16 units unless that is 0.
	Query          bool
	MaxQueryLength int
	// Block adds a row's position in its transaction, in formats where that field is optional.
	Block bool
	// Shard is empty unless the stream is a shard.
	Shard string
	// Merging is nil if the sink has no topics. The zero name stands for DDL.
	Merging func(change.TableName) Merging
}

// AmongRows is a placeholder topic for a DDL record that belongs with its table's rows,
// in a sink that has no topics. Dumps store it. It is not a valid topic name.
const AmongRows = "{table}"
