package sinks

import "github.com/millrace-cdc/millrace/pipeline/change"

// A Selective is a Sender whose encoders drop some row events. A snapshot omits a row
// in favour of a concurrent change only for the senders that send that change. A Sender
// that is not Selective is assumed to send everything.
type Selective interface {
	// Passes reports whether the encoders send a table's events of one kind: Insert,
	// Update, Delete or Read. It may be called from any goroutine, and its answer
	// must not change while the sender exists.
	Passes(table change.TableName, op change.Op) bool
}
