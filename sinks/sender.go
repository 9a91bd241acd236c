// Package sinks is the sender layer: the Sender interface, the retry loop that
// every sender embeds, the message formats, and the registry through which a
// configuration file can name a sender.
package sinks

import (
	"context"
	"log/slog"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// A Sender delivers batches to one destination and keeps its own checkpoint
// there. Start, Send and Stop are called in that order, and Send by one
// goroutine at a time.
type Sender interface {
	Name() string

	// NewEncoder returns an encoder for one decode worker.
	NewEncoder() change.Encoder

	// Start returns the checkpoint that the destination has stored, or nil if it is certain
	// that there is none. An unreachable destination never counts as having none: Start
	// then waits, or fails.
	Start(ctx context.Context) (*change.Checkpoint, error)

	// Send returns nil only when the batch and its checkpoint are durable. Any error stops
	// the stream, except one from [change.Batch.CutBefore].
	Send(ctx context.Context, batch *change.Batch) error

	// Stop releases everything. It may be called at any time and more than once,
	// and it ends a Send that is waiting to retry.
	Stop() error
}

// A Flusher is a Sender that may store a batch durably somewhere other than its destination.
type Flusher interface {
	// Flush waits until all that was sent has reached the destination itself.
	Flush(ctx context.Context) error
}

// An Inspector is a Sender whose progress can be read without starting it, and
// without disturbing another process that runs the stream.
type Inspector interface {
	Inspect(ctx context.Context) (Progress, error)
}

// A Mailbox is a Sender whose destination can carry requests, such as for a
// snapshot, from any machine to the process that runs the stream.
type Mailbox interface {
	// Post stores a request, or removes it if the body is nil. It needs no Start
	// and does not disturb a process that runs the stream.
	Post(ctx context.Context, id string, body []byte) error
	// Requests returns the stored requests by id. The result is as of Start or Inspect at
	// first, and is refreshed shortly after each change. It does not block.
	Requests() map[string][]byte
}

// Progress is how far a destination has got.
type Progress struct {
	// Checkpoint is nil if nothing was ever sent.
	Checkpoint *change.Checkpoint
	// Offsets holds, by topic and partition, the offset that follows the last record that
	// the checkpoint covers.
	Offsets map[string]map[int32]int64
	// Fallback is the checkpoint of the sender's fallback, if that is not empty.
	Fallback *change.Checkpoint
}

// Env is what the connector gives a sender.
type Env struct {
	// Stream is the stream's name.
	Stream string
	// StateDir is a directory for this sender alone. It may not exist yet, and a new
	// machine starts without it.
	StateDir string
	// Log adds the stream's and the sender's name to each line.
	Log *slog.Logger
	// SemiSync is true if commits on the source wait for Send.
	SemiSync bool
	// ReadsBack is true if the stream reads what the sender has written, to resync or verify tables.
	ReadsBack bool
	// KeepMissed durably saves the records that the sender skips as undeliverable.
	KeepMissed func(ctx context.Context, missed *change.Batch) error
	// Refused, if set, is called when the sender is blocked because the destination refuses
	// a record. It gets the record's transaction, and the server that its position belongs
	// to.
	Refused func(server string, tx *change.Transaction)
	// Stopping is closed when the stream stops. It ends the waits of an encoder,
	// which then returns context.Canceled. A wait through [change.Event.Wait] also
	// ends when the source is lost, and shows in the status.
	Stopping <-chan struct{}
	// Fail stops the stream from outside Send, for work in the background.
	Fail func(error)
	// ColumnRules changes whenever the rules that mask or exclude columns change. A sender
	// stores only a short digest of it, because it may contain a secret.
	ColumnRules string
	// Tables, if set, asks the source which captured tables may exist now. It omits a table
	// that the checkpoint knows only if that table is proven to be gone.
	Tables func(context.Context, *change.Checkpoint) ([]change.TableName, error)
	// TablesAt, if set, lists the captured tables at a checkpoint. Copying lists those
	// whose snapshot is unfinished. Neither queries the source.
	TablesAt func(*change.Checkpoint) []change.TableName
	Copying  func(*change.Checkpoint) ([]change.TableName, error)
	// Topic tells a format the topic of a table's rows, or of DDL for the zero
	// name. A sink that has topics sets it for its encoders. If it is nil, Avro's
	// subjects follow "{name}.{database}.{table}" and "{name}.ddl", and the Route of
	// a Debezium truncate has the topic "{table}", which a replay resolves.
	Topic func(change.TableName) string
	// Merging is set like Topic, and tells a format how the messages share their topic
	// with those of other tables and shards. If it is nil, a shard's keys name the shard.
	Merging func(change.TableName) Merging
}
