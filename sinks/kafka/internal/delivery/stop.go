package delivery

import (
	"errors"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// The reasons to stop. None of them discards data.
var (
	ErrReplaced      = errors.New("another process has taken over the stream")
	ErrStateLost     = errors.New("the state topic has lost a checkpoint that it had committed")
	ErrKafkaBehind   = errors.New("the checkpoint in Kafka is behind the position from which the stream continued without Kafka")
	ErrStaleSnapshot = errors.New("snapshot progress in Kafka differs from that on this machine")
	ErrSeqUsed       = errors.New("seq would decrease")
)

// StopError is the error of every decision that enters Stopped mode.
type StopError struct {
	Reason error
	// Held is Kafka's checkpoint, and Expected is the one that this machine expected.
	// Either may be nil.
	Held, Expected *change.Checkpoint
}

func (e *StopError) Error() string { return e.Reason.Error() }
func (e *StopError) Unwrap() error { return e.Reason }

func (c *Core) stop(reason error, held, expected *change.Checkpoint) error {
	c.Stop()
	return &StopError{reason, held, expected}
}
