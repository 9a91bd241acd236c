package segment

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// ErrFull means that a batch would exceed a Queue's maximum size.
var ErrFull = errors.New("the fallback is full")

// A queue frees space a segment at a time, so it has at least queueSegments.
const (
	queueSegments       = 16
	maxQueueSegmentSize = 32 << 20
)

// Queue is a durable queue of batches: a dump whose single channel holds whole records.
// Each batch ends with a line that has its checkpoint.
//
// It is safe for concurrent use, and Next reads while Append writes.
type Queue struct {
	dir     string
	owner   string
	disk    disk
	maxSize int64

	// The locks are taken in this order.
	drainMu sync.Mutex
	drainer drainer

	writeMu sync.Mutex
	store   *store // nil until there is a dump
	closed  bool
	label   string

	viewMu sync.Mutex // never held during I/O; changing view takes writeMu too
	view   queueView
}

// queueView is what the queue holds. Its base and first may be ahead of the disk's.
type queueView struct {
	base, tail  *change.Checkpoint
	first, next uint64 // the undrained lines
	segments    []segment
	size        int64
}

// trailer is the line that ends a queued batch. Definitions has the changes since the
// previous trailer. It comes first, so that its absence is visible without parsing.
type trailer struct {
	Definitions map[string]string  `json:"definitions,omitempty"`
	Checkpoint  *change.Checkpoint `json:"checkpoint"`
}

// OpenQueue opens and locks the queue in dir, unless it holds another owner's batches.
// If there is no queue, it creates nothing until the first Append.
func OpenQueue(dir, owner string, maxSize int64) (*Queue, error) {
	return openQueue(osDisk{}, dir, owner, maxSize)
}

func openQueue(d disk, dir, owner string, maxSize int64) (_ *Queue, err error) {
	q := &Queue{dir: dir, owner: owner, disk: d, maxSize: maxSize}
	if _, err := readHead(dir); errors.Is(err, ErrNoDump) {
		return q, nil
	}
	if q.store, err = openStore(d, dir, func(h *head) bool { return h.Owner == owner }); err != nil {
		return nil, err
	}
	if err := q.write(func(*store) error { return nil }); err != nil {
		return nil, errors.Join(err, q.Close())
	}
	return q, nil
}

// write runs work on a store that is ready and knows the drain position, and then
// publishes the result. The caller holds writeMu.
func (q *Queue) write(work func(*store) error) (err error) {
	if q.closed {
		return ErrClosed
	}
	if q.store == nil {
		// Anything that has appeared in the directory since OpenQueue belongs to another process.
		if q.store, err = openStore(q.disk, q.dir, func(*head) bool { return false }); err != nil {
			return err
		}
	}
	s := q.store
	if err := s.ready(); err != nil {
		return err
	}
	if q.view.tail != nil && s.Checkpoint != nil {
		s.Base, s.First = q.view.base, q.view.first
	}
	if s.Checkpoint == nil { // a Clear may have failed after its commit
		q.show(queueView{})
	}
	if err := work(s); err != nil {
		return err
	}
	view := queueView{base: s.Base, tail: s.Checkpoint, first: s.First, next: s.Next, size: s.size}
	for _, seg := range s.sorted() {
		view.segments = append(view.segments, *seg)
	}
	q.show(view)
	return nil
}

// free is write for work that removes segments.
func (q *Queue) free(work func(*store) error) error {
	return q.store.freeing(func() error { return q.write(work) })
}

func (q *Queue) show(view queueView) {
	q.viewMu.Lock()
	defer q.viewMu.Unlock()
	q.view = view
}

func (q *Queue) look() queueView {
	q.viewMu.Lock()
	defer q.viewMu.Unlock()
	return q.view
}

// Base returns the checkpoint before the oldest undrained batch. It is nil if the queue
// is empty, or was started without one. After a restart it may be earlier than where
// Drained had moved it.
func (q *Queue) Base() *change.Checkpoint { return q.look().base }

// Tail returns the checkpoint of the newest batch, or nil when the queue is empty.
func (q *Queue) Tail() *change.Checkpoint { return q.look().tail }

// Size returns the bytes that the segments take, partly drained ones included.
func (q *Queue) Size() int64 { return q.look().size }

// Label marks the records that are appended from now on. Summarize lists the labels of
// everything that the queue has held since it was last empty.
func (q *Queue) Label(label string) {
	q.writeMu.Lock()
	defer q.writeMu.Unlock()
	q.label = label
}

// Append makes a batch durable. If the queue is empty, base becomes its Base.
// A batch without records is never refused with ErrFull. After any other error,
// appending the same batch again leaves it in the queue once.
func (q *Queue) Append(base *change.Checkpoint, batch *change.Batch) error {
	if batch.Checkpoint == nil {
		return errNoCheckpoint
	}
	q.writeMu.Lock()
	defer q.writeMu.Unlock()
	err := q.write(func(s *store) error { return q.append(s, base, batch) })
	if errors.Is(err, ErrFull) {
		return fmt.Errorf("%w: %s holds %d bytes and its limit is %d: raise fallback.max_size", ErrFull, q.dir, q.view.size, q.maxSize)
	}
	return err
}

func (q *Queue) append(s *store, base *change.Checkpoint, batch *change.Batch) error {
	before := s.Checkpoint
	if before == nil {
		before = base
	}
	end := trailer{
		Definitions: maps.Collect(batch.Checkpoint.Definitions.Since(definitionsOf(before))),
		Checkpoint:  withDefinitions(batch.Checkpoint, nil),
	}
	text, err := json.Marshal(end)
	if err != nil {
		return err
	}
	text[0] = ','
	req := request{batch: batch, segmentSize: min(q.maxSize/queueSegments, maxQueueSegmentSize), trailer: text[:len(text)-1]}
	if len(batch.Records) > 0 {
		req.room = max(q.maxSize-s.size, 1)
	}
	if s.Checkpoint == nil {
		s.Base, s.First, s.Owner = base, s.Next, q.owner
	}
	if q.label != "" && len(batch.Records) > 0 && !slices.Contains(s.Labels, q.label) {
		s.Labels = append(s.Labels, q.label)
	}
	err = s.append(req, func(p *plan) {
		for i := range batch.Records {
			p.add("", item{record: &batch.Records[i]})
		}
		// Snapshot rows are validated against the snapshot progress before their batch.
		if len(batch.Records)+len(end.Definitions) > 0 || before != nil && !bytes.Equal(before.Snapshot, batch.Checkpoint.Snapshot) {
			p.add("", item{})
		}
	})
	if errors.Is(err, ErrFull) {
		_ = s.ready() // frees the space at once; if it fails, the next write retries and reports it
	}
	return err
}

// Clear durably empties the queue.
func (q *Queue) Clear() error {
	q.drainMu.Lock()
	defer q.drainMu.Unlock()
	q.writeMu.Lock()
	defer q.writeMu.Unlock()
	return q.clear()
}

func (q *Queue) clear() error {
	if q.closed {
		return ErrClosed
	}
	q.drainer = (drainer{})
	if q.store == nil {
		return nil
	}
	return q.free(func(s *store) error {
		if s.First < s.Next {
			s.Next++ // a batch in doubt is cleared too, so a retry must not assume that it is stored
		}
		s.Checkpoint, s.Base, s.First, s.Owner, s.Labels = nil, nil, s.Next, "", nil
		return s.commit(s.sorted()...)
	})
}

// Close waits for calls in progress and unlocks the queue.
func (q *Queue) Close() error {
	q.drainMu.Lock()
	defer q.drainMu.Unlock()
	q.writeMu.Lock()
	defer q.writeMu.Unlock()
	s := q.store
	q.store, q.closed, q.drainer = nil, true, (drainer{closed: true})
	if s == nil {
		return nil
	}
	return s.close()
}
