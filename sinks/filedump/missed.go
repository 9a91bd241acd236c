package filedump

import (
	"context"
	"sync"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/segment"
)

// Missed is the dump of the records that a stream's sinks skipped as undeliverable. It
// has no filters and no retention, and is safe for concurrent use.
//
// Deprecated: Exported only for Millrace's own packages.
type Missed struct {
	dir string

	mu     sync.Mutex
	dump   *segment.Log
	closed bool
}

// NewMissed touches the disk only once there is something to keep.
//
// Deprecated: Exported only for Millrace's own packages.
func NewMissed(dir string) *Missed { return &Missed{dir: dir} }

// Keep makes a batch's rows and DDL durable under the name of the sink that missed
// them. Query.Sink selects by that name.
func (m *Missed) Keep(ctx context.Context, sinkName string, batch *change.Batch) (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return segment.ErrClosed
	}
	if err := ctx.Err(); err != nil || len(batch.Records) == 0 {
		return err
	}
	if m.dump == nil {
		if m.dump, err = segment.OpenLog(m.dir, segment.Options{SegmentSize: int64(defaultSegmentSize)}); err != nil {
			return err
		}
	}
	kept := *batch
	if batch.Checkpoint != nil {
		checkpoint := *batch.Checkpoint
		checkpoint.Definitions = nil // no stream resumes from this dump
		kept.Checkpoint = &checkpoint
	}
	return m.dump.Append(sinkName, &kept)
}

// Close unlocks the directory. It may be called more than once.
func (m *Missed) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
	if m.dump == nil {
		return nil
	}
	return m.dump.Close()
}
