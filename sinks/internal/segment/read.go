package segment

import (
	"container/heap"
	"context"
	"errors"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/backoff"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

const (
	pollEvery = 100 * time.Millisecond
	// readAhead is divided among the channels that are being merged. Each gets at least minChunk.
	readAhead = 16 << 20
	minChunk  = 4 << 10
)

// Filter chooses records. Its zero fields choose all.
type Filter struct {
	// Database lets Read skip whole channels. Table must be at least as strict.
	Database func(name string) bool
	Table    func(change.TableName) bool
	Sink     string
	// These bound the start and the time of a record's transaction, inclusively.
	From         change.Position
	Since, Until time.Time

	// Follow waits for more, until the checkpoint's time is past Until.
	Follow bool
	// Overtaken is called when retention removed lines before they were read.
	Overtaken func()
}

// Read calls visit with the committed rows and DDL that f chooses, in the order
// in which they were written. A record is valid until visit returns.
func Read(ctx context.Context, dir string, f Filter, visit func(*change.Record) error) error {
	r := reader{dir: dir, filter: f, visit: visit, bound: lowerBound{position: f.From, time: f.Since}}
	if err := r.state.refresh(dir); err != nil {
		return err
	}
	for {
		if err := r.catchUp(ctx); err != nil || !f.Follow {
			return err
		}
		if c := r.state.Checkpoint; c != nil && !f.Until.IsZero() && c.Time.After(f.Until) {
			return nil
		}
		expired := r.state.Expired
		for commit := r.state.Commit; commit == r.state.Commit; {
			if !backoff.Sleep(ctx, pollEvery) {
				return ctx.Err()
			}
			if err := r.state.refresh(dir); err != nil {
				return err
			}
		}
		if r.state.Expired > expired && r.state.Expired >= r.bound.line {
			r.overtaken()
		}
	}
}

type reader struct {
	dir    string
	filter Filter
	visit  func(*change.Record) error

	state  state
	latest state // to distinguish a removed segment from a lost one
	bound  lowerBound
	// lengths holds, by segment, how far earlier rounds have read.
	lengths map[uint64]int64

	decoder decoder
	record  change.Record
}

// source is a segment that is being merged, and its next line.
type source struct {
	cursor
	segment *segment
	current line
}

// catchUp merges the lines from the bound to the end of the state. A segment joins only
// when its first line is due, so there is one source per channel.
func (r *reader) catchUp(ctx context.Context) error {
	r.bound.line = max(r.bound.line, r.state.First)
	waiting, chunk := r.chooseSegments()
	var active sources
	for len(waiting)+len(active) > 0 {
		if err := ctx.Err(); err != nil {
			return err
		}
		var err error
		if len(active) == 0 || len(waiting) > 0 && waiting[0].First < active[0].current.n {
			err = r.join(&active, waiting[0], chunk)
			waiting = waiting[1:]
		} else if err = r.deliver(active[0]); err == nil {
			err = r.step(&active)
		}
		if err != nil {
			return err
		}
	}
	r.bound.line, r.lengths = r.state.Next, make(map[uint64]int64, len(r.state.segments))
	for first, seg := range r.state.segments {
		r.lengths[first] = seg.Length
	}
	return nil
}

func (r *reader) chooseSegments() (chosen []*segment, chunk int) {
	f, channels := &r.filter, map[string]bool{}
	for _, seg := range r.state.sorted() {
		if r.bound.excludes(seg.Last, seg.Highest) || !f.Until.IsZero() && seg.Earliest.After(f.Until) ||
			seg.Database != "" && f.Database != nil && !f.Database(seg.Database) {
			continue
		}
		chosen, channels[seg.Database] = append(chosen, seg), true
	}
	return chosen, min(max(readAhead/max(len(channels), 1), minChunk), maxChunk)
}

func (r *reader) join(active *sources, seg *segment, chunk int) (err error) {
	s := &source{segment: seg, cursor: cursor{path: seg.path(r.dir), end: seg.Length, chunk: chunk}}
	s.offset = r.lengths[seg.First]
	if s.offset == 0 {
		if s.offset, err = seg.seek(r.dir, r.bound); err != nil {
			return r.excuse(seg, err)
		}
	}
	heap.Push(active, s) // having no line yet, it goes to the top
	return r.step(active)
}

// step moves the source at the top to its next line.
func (r *reader) step(active *sources) (err error) {
	s := (*active)[0]
	if !s.done() {
		if s.current, err = s.line(); err == nil {
			heap.Fix(active, 0)
			return nil
		}
	}
	heap.Pop(active)
	return r.excuse(s.segment, err)
}

// excuse returns nil if err only means that the writer has removed the segment.
func (r *reader) excuse(seg *segment, err error) error {
	if !errors.Is(err, errMissing) {
		return err
	}
	if err := r.latest.refresh(r.dir); err != nil {
		return err
	}
	if r.latest.segments[seg.First] != nil {
		return err
	}
	if seg.Last >= r.latest.First { // otherwise it belonged to a queue, and has been drained
		r.overtaken()
	}
	return nil
}

func (r *reader) overtaken() {
	if r.filter.Overtaken != nil {
		r.filter.Overtaken()
	}
}

func (r *reader) deliver(s *source) error {
	if s.current.n < r.bound.line || !s.current.isRecord() {
		return nil
	}
	r.decoder.reset()
	sink, err := r.decoder.decode(s.current.members, &r.record)
	if err != nil {
		return s.damaged(err)
	}
	f, record := &r.filter, &r.record
	var at Point
	if record.Tx != nil {
		at = Point{record.Tx.Position, record.Tx.Time}
	}
	if record.IsBoundary() || r.bound.excludes(s.current.n, at) || !f.Until.IsZero() && at.Time.After(f.Until) ||
		f.Sink != "" && f.Sink != sink || f.Table != nil && !f.Table(record.Table) {
		return nil
	}
	return r.visit(record)
}

// sources is a heap by line number.
type sources []*source

func (h sources) Len() int           { return len(h) }
func (h sources) Less(i, j int) bool { return h[i].current.n < h[j].current.n }
func (h sources) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *sources) Push(s any)        { *h = append(*h, s.(*source)) }

func (h *sources) Pop() any {
	last := len(*h) - 1
	s := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return s
}
