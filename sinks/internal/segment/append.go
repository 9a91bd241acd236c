package segment

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io/fs"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

const (
	// maxWriters channels are written concurrently, so that the file system can group their
	// syncs. It is also the bound on open files.
	maxWriters = 8
	flushAt    = 256 << 10
	day        = 24 * time.Hour
)

// appender is the part of a store that survives a recovery.
type appender struct {
	plan    plan
	writers [maxWriters]channelWriter
	// doubtful is the last append, if its commit failed. Its head may have been written
	// anyway, and may have been read, so a retry does not write the batch again.
	doubtful struct {
		fingerprint [sha256.Size]byte
		next        uint64 // the head's Next
	}
}

// request is a batch and the options for writing it.
type request struct {
	batch       *change.Batch
	sink        string
	segmentSize int64
	// room, if positive, is the maximum size of each channel's lines.
	room int64
	// trailer holds the members of the line that ends a queued batch.
	trailer []byte
}

// fingerprint identifies a batch that is retried. The checkpoint is not enough, because
// the missed dump may next be given other records of the same batch.
func (req *request) fingerprint() [sha256.Size]byte {
	hash := sha256.New()
	var e encoder
	var text []byte
	for i := range req.batch.Records {
		text = e.appendLine(text[:0], 0, req.sink, &req.batch.Records[i])
		hash.Write(text)
	}
	hash.Write(binary.BigEndian.AppendUint64(nil, req.batch.Checkpoint.Seq))
	return [sha256.Size]byte(hash.Sum(nil))
}

// append commits a batch with the lines that layout plans. The store must be ready.
func (s *store) append(req request, layout func(*plan)) error {
	s.sound = false
	first := s.Next
	repeated := s.doubtful.next == first && s.doubtful.fingerprint == req.fingerprint()
	if !repeated {
		defer s.plan.reset()
		s.plan.first, s.doubtful.next = first, 0
		layout(&s.plan)
		s.Next += uint64(len(s.plan.items))
		if err := s.writeRuns(&req); err != nil {
			return err
		}
	}
	s.Checkpoint = req.batch.Checkpoint
	err := s.commit()
	if err == nil {
		s.doubtful.next = 0
	} else if s.Next > first {
		s.doubtful.next, s.doubtful.fingerprint = s.Next, req.fingerprint()
	}
	return err
}

func (s *store) writeRuns(req *request) error {
	runs, now := s.plan.runs, time.Now().UTC()
	newChannel := false
	for i := range runs {
		r := &runs[i]
		seg := s.newest[r.database]
		newChannel = newChannel || seg == nil
		if seg == nil || seg.Length >= req.segmentSize || !seg.Written.Truncate(day).Equal(now.Truncate(day)) {
			seg = &segment{Database: r.database, First: s.plan.first + uint64(r.first)}
			s.segments[seg.First], s.newest[r.database] = seg, seg
		}
		r.segment, s.recent[seg.First], seg.Written = seg, seg, now
		s.size -= seg.size()
	}
	var group errgroup.Group
	var taken atomic.Int64
	for w := range min(len(runs), maxWriters) {
		group.Go(func() error {
			for i := taken.Add(1) - 1; i < int64(len(runs)); i = taken.Add(1) - 1 {
				if err := s.writers[w].write(s.disk, s.dir, req, &s.plan, &runs[i]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, r := range runs {
		s.size += r.segment.size()
	}
	if newChannel {
		return s.disk.SyncDir(s.dir)
	}
	return nil
}

// channelWriter writes one run at a time.
type channelWriter struct {
	encoder
	lines, index []byte
}

// write makes a run durable and brings its segment up to date.
func (w *channelWriter) write(d disk, dir string, req *request, p *plan, r *run) error {
	seg := r.segment
	newFile := seg.Length == 0
	if newFile {
		if err := d.Mkdir(seg.channelDir(dir)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	f, err := openAt(d, seg.path(dir), seg.Length)
	if err != nil {
		return err
	}
	if err = w.writeLines(f, req, p, r); err == nil {
		err = f.Sync()
	}
	if cap(w.lines) > 4*flushAt {
		w.lines = nil // it grew for one long line
	}
	if err = errors.Join(err, f.Close()); err != nil {
		return err
	}
	if len(w.index) > 0 {
		newFile = newFile || seg.IndexLength == 0
		if err := writeAt(d, seg.indexPath(dir), seg.IndexLength, w.index); err != nil {
			return err
		}
		seg.IndexLength += int64(len(w.index))
	}
	if newFile {
		return d.SyncDir(seg.channelDir(dir))
	}
	return nil
}

func (w *channelWriter) writeLines(f file, req *request, p *plan, r *run) (err error) {
	seg, start := r.segment, r.segment.Length
	w.lines, w.index, w.tx = w.lines[:0], w.index[:0], nil
	put := func(text []byte) error {
		if req.room > 0 && seg.Length-start+int64(len(text)+len(w.index)) > req.room {
			return ErrFull
		}
		if _, err := f.WriteAt(text, seg.Length); err != nil {
			return err
		}
		seg.Length += int64(len(text))
		return nil
	}
	for i := r.first; ; i = p.items[i].next {
		seg.Last = p.first + uint64(i)
		if offset := seg.Length + int64(len(w.lines)); offset-seg.Indexed >= indexEvery {
			seg.Indexed = offset
			if w.index, err = appendObject(w.index, indexEntry{seg.Last, offset, seg.Highest}); err != nil {
				return err
			}
		}
		long := w.encode(req, seg, p.items[i])
		if len(w.lines) < flushAt && i != r.last && long == nil {
			continue
		}
		if err := put(w.lines); err != nil {
			return err
		}
		if long != nil {
			if err := w.writeLine(put, w.lines, seg.Last, req.sink, long); err != nil {
				return err
			}
		}
		w.lines = w.lines[:0]
		if i == r.last {
			return nil
		}
	}
}

// encode appends an item's line, or returns its record if that is too long to copy.
func (w *channelWriter) encode(req *request, seg *segment, it item) (long *change.Record) {
	r := it.record
	if r == nil {
		w.lines = seal(append(appendLineStart(w.lines, seg.Last), req.trailer...), len(w.lines))
		return nil
	}
	if r.Tx != nil && r.Tx != w.tx {
		seg.include(Point{r.Tx.Position, r.Tx.Time.UTC()})
	}
	if it.marker != 0 {
		w.lines = w.appendLine(w.lines, seg.Last, req.sink, &change.Record{Op: it.marker, Tx: r.Tx})
		return nil
	}
	if !r.IsBoundary() {
		seg.Records++
	}
	if len(r.Value) > flushAt {
		return r
	}
	w.lines = w.appendLine(w.lines, seg.Last, req.sink, r)
	return nil
}

func (s *segment) include(p Point) {
	if s.Start == (Point{}) {
		s.Start, s.Highest, s.Earliest = p, p, p.Time
	}
	s.End = p
	if p.Position.Compare(s.Highest.Position) > 0 {
		s.Highest.Position = p.Position
	}
	if p.Time.After(s.Highest.Time) {
		s.Highest.Time = p.Time
	}
	if p.Time.Before(s.Earliest) {
		s.Earliest = p.Time
	}
}
