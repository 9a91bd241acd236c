package segment

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// ErrClosed is the result of using a Log or a Queue after Close.
var ErrClosed = errors.New("the dump is closed")

var errNoCheckpoint = errors.New("the batch has no checkpoint")

// Options tune a Log.
type Options struct {
	// SegmentSize is the size at which a channel's next batch starts a new segment.
	SegmentSize int64
	// Transactions writes BEGIN and COMMIT to each channel that a transaction touches.
	Transactions bool
}

// Log writes a dump with a channel for each database. It is safe for concurrent use.
type Log struct {
	options Options

	mu    sync.Mutex
	store *store // nil once closed
}

// OpenLog locks the dump in dir, or creates one, and truncates what is not committed.
func OpenLog(dir string, options Options) (*Log, error) { return openLog(osDisk{}, dir, options) }

func openLog(d disk, dir string, options Options) (*Log, error) {
	s, err := openStore(d, dir, func(h *head) bool { return h.Owner == "" })
	if err != nil {
		return nil, err
	}
	return &Log{options: options, store: s}, nil
}

func (l *Log) with(work func(*store) error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.store == nil {
		return ErrClosed
	}
	if err := l.store.ready(); err != nil {
		return err
	}
	return work(l.store)
}

// Checkpoint returns the last batch's checkpoint, or nil.
func (l *Log) Checkpoint() (checkpoint *change.Checkpoint, err error) {
	err = l.with(func(s *store) error {
		checkpoint = s.Checkpoint
		return nil
	})
	return checkpoint, err
}

// Append makes a batch durable, with sink on each line unless it is empty. After
// an error, appending the same batch again leaves it in the dump once.
func (l *Log) Append(sink string, batch *change.Batch) error {
	if batch.Checkpoint == nil {
		return errNoCheckpoint
	}
	return l.with(func(s *store) error {
		return s.append(request{batch: batch, sink: sink, segmentSize: l.options.SegmentSize}, func(p *plan) {
			if l.options.Transactions {
				s.Open = p.addTransactions(batch, s.Open)
			} else {
				p.addRecords(batch.Records)
			}
		})
	})
}

// ExpireBefore removes the segments that were last written before a time.
func (l *Log) ExpireBefore(limit time.Time) error {
	return l.expire(func(s *store) (old []*segment) {
		for _, seg := range s.segments {
			if seg.Written.Before(limit) {
				old = append(old, seg)
			}
		}
		return old
	})
}

// Shrink removes the least recently written segments if the total size exceeds maxSize.
// The last batch's segments stay, so that a reader has a chance to see them.
func (l *Log) Shrink(maxSize int64) error {
	return l.expire(func(s *store) []*segment {
		if s.size <= maxSize || len(s.segments) == 0 {
			return nil
		}
		all := slices.SortedFunc(maps.Values(s.segments), func(a, b *segment) int { return cmp.Compare(a.Last, b.Last) })
		latest := all[len(all)-1].Written
		// Free a little more than needed, so that the next batches can skip this work.
		n, surplus := 0, s.size-(maxSize-maxSize/32)
		for ; surplus > 0 && !all[n].Written.Equal(latest); n++ {
			surplus -= all[n].size()
		}
		return all[:n]
	})
}

func (l *Log) expire(choose func(*store) []*segment) error {
	return l.with(func(s *store) error {
		return s.freeing(func() error {
			if err := s.ready(); err != nil {
				return err
			}
			return s.expire(choose(s))
		})
	})
}

func (s *store) expire(segments []*segment) error {
	if len(segments) == 0 {
		return nil
	}
	for _, seg := range segments {
		s.Expired = max(s.Expired, seg.Last)
	}
	if err := s.commit(segments...); err != nil {
		return err
	}
	for _, seg := range segments {
		if s.newest[seg.Database] == nil {
			_ = s.disk.Remove(seg.channelDir(s.dir)) // fails, as it should, if the directory is not empty
		}
	}
	return nil
}

// Close waits for a write in progress and unlocks the dump.
func (l *Log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.store
	l.store = nil
	if s == nil {
		return nil
	}
	return s.close()
}
