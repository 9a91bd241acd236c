package segment

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// drainer is the reading side of a Queue.
type drainer struct {
	closed  bool
	decoder decoder
	cursor  cursor // where the last read ended
	// batch has been returned by Next if it has a checkpoint. It ends before the line numbered end.
	batch change.Batch
	end   uint64

	definitions map[string]string // the changes of all the batch's trailers
}

// Next returns the oldest undrained batches as one, or nil if the queue is empty. It
// merges them until they take maxBytes on disk, so it may exceed that by one stored
// batch. With a maxBytes of 1, records come with their own batch's checkpoint. The
// result is the same until Drained is called, and its records are valid until then.
func (q *Queue) Next(maxBytes int) (*change.Batch, error) {
	q.drainMu.Lock()
	defer q.drainMu.Unlock()
	d, view := &q.drainer, q.look()
	switch {
	case d.closed:
		return nil, ErrClosed
	case view.tail == nil:
		return nil, nil
	case d.batch.Checkpoint == nil:
		if err := d.read(q.dir, view, maxBytes); err != nil {
			d.cursor = cursor{}
			return nil, err
		}
	}
	batch := d.batch
	return &batch, nil
}

// Reread cancels the last Next. Its batches stay in the queue.
func (q *Queue) Reread() {
	q.drainMu.Lock()
	defer q.drainMu.Unlock()
	q.drainer.batch.Checkpoint, q.drainer.cursor = nil, cursor{}
}

func (d *drainer) read(dir string, view queueView, maxBytes int) error {
	d.decoder.reset()
	d.batch.Records, d.definitions = d.batch.Records[:0], map[string]string{}
	size := 0
	for _, seg := range view.segments {
		if seg.Last < view.first {
			continue
		}
		c := &d.cursor
		if path := seg.path(dir); c.path != path {
			offset, err := seg.seek(dir, lowerBound{line: view.first})
			if err != nil {
				return err
			}
			*c = cursor{path: path, offset: offset, buffer: c.buffer}
		}
		for c.end = seg.Length; !c.done(); {
			l, err := c.line()
			if err != nil {
				return err
			}
			if l.n < view.first {
				continue
			}
			size += len(l.text)
			full := size >= maxBytes && !l.isRecord()
			if err := d.add(l, full, definitionsOf(view.base)); err != nil {
				return c.damaged(err)
			}
			if full {
				return nil
			}
		}
	}
	// Batches without records may have moved the tail past the last trailer.
	d.batch.Checkpoint, d.end = view.tail, view.next
	return nil
}

// add consumes a line. The last line is a trailer and completes the batch.
func (d *drainer) add(l line, last bool, base *change.Definitions) error {
	if l.isRecord() {
		d.batch.Records = append(d.batch.Records, change.Record{})
		_, err := d.decoder.decode(d.decoder.own(l.members), &d.batch.Records[len(d.batch.Records)-1])
		return err
	}
	if !last && !bytes.HasPrefix(l.members, []byte(`,"definitions":`)) {
		return nil
	}
	var end trailer
	if err := json.Unmarshal(l.text, &end); err != nil {
		return err
	}
	if end.Checkpoint == nil {
		return errMalformed
	}
	maps.Copy(d.definitions, end.Definitions)
	if last {
		d.batch.Checkpoint, d.end = withDefinitions(end.Checkpoint, base.With(d.definitions)), l.n+1
	}
	return nil
}

// Drained moves Base past the batch that Next returned and removes the segments
// that this leaves unused. If that batch reached the tail, the queue is empty.
// Base moves even if there is an error; the next Drained removes what is left.
func (q *Queue) Drained() error {
	q.drainMu.Lock()
	defer q.drainMu.Unlock()
	q.writeMu.Lock()
	defer q.writeMu.Unlock()
	d, view := &q.drainer, q.view
	if q.closed {
		return ErrClosed
	}
	if d.batch.Checkpoint == nil {
		return nil
	}
	view.base, view.first, d.batch.Checkpoint = d.batch.Checkpoint, d.end, nil
	if view.tail == nil || view.first < q.view.first {
		return nil // cleared meanwhile
	}
	q.show(view)
	if view.first == view.next && view.base.Seq == view.tail.Seq {
		return q.clear()
	}
	if len(view.segments) == 0 || view.segments[0].Last >= view.first {
		return nil
	}
	return q.free(func(s *store) error {
		return s.commit(slices.DeleteFunc(s.sorted(), func(seg *segment) bool { return seg.Last >= s.First })...)
	})
}
