package spool

import (
	"errors"
	"fmt"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/segment"
)

// Queue is the fallback's queue of batches. Append and Tidy must not overlap each
// other. The other methods may run concurrently with them.
type Queue struct {
	batches *segment.Queue
	enabled bool
	// stale is true after a failed append, which may have left its batch on disk.
	stale bool
}

// OpenQueue opens the queue even if maxSize is 0, because it may hold earlier batches.
// Appended records are tagged with label.
func OpenQueue(dir, owner, label string, maxSize int64) (*Queue, error) {
	queue, err := segment.OpenQueue(dir, owner, maxSize)
	if err != nil {
		return nil, fmt.Errorf("opening the fallback: %w", err)
	}
	queue.Label(label)
	return &Queue{batches: queue, enabled: maxSize > 0}, nil
}

// Append makes a batch durable. After an error it may be appended again.
func (q *Queue) Append(base *change.Checkpoint, batch *change.Batch) error {
	if !q.enabled {
		return fmt.Errorf("%w: fallback.max_size is 0", segment.ErrFull)
	}
	err := q.batches.Append(base, batch)
	if !errors.Is(err, segment.ErrFull) {
		q.stale = err != nil
	}
	return err
}

// Tidy removes what a failed append has left in a queue that should be empty.
func (q *Queue) Tidy() error {
	if !q.stale {
		return nil
	}
	err := q.Clear()
	q.stale = err != nil
	return err
}

// Base returns the checkpoint before the oldest batch.
func (q *Queue) Base() *change.Checkpoint { return q.batches.Base() }

// Tail returns the checkpoint of the newest batch, or nil if the queue is empty.
func (q *Queue) Tail() *change.Checkpoint { return q.batches.Tail() }

// Size returns the bytes that the queue takes on disk.
func (q *Queue) Size() int64 { return q.batches.Size() }

// Next returns the oldest batches as one, up to about maxBytes, or nil if there are
// none. The result stays the same until Drained.
func (q *Queue) Next(maxBytes int) (*change.Batch, error) { return q.batches.Next(maxBytes) }

// Reread lets the next call of Next choose again how many batches to return.
func (q *Queue) Reread() { q.batches.Reread() }

// Drained frees what Next has returned.
func (q *Queue) Drained() error { return q.batches.Drained() }

// Clear durably empties the queue.
func (q *Queue) Clear() error { return q.batches.Clear() }

// Close unlocks the queue.
func (q *Queue) Close() error { return q.batches.Close() }
