package snapshot

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/pipeline"
)

// chunkSize is the number of rows that the next chunk is planned with. It adapts to the measured
// cost of rows.
type chunkSize struct {
	rows *atomic.Int64
	most int
	// unmeasured limits a chunk's rows until the first chunk has been merged, because the size of
	// their messages is unknown until then. Afterwards it is 0.
	unmeasured *atomic.Int64
}

// smallCells bounds rows times columns in a table's first chunk. Messages that embed their schema
// grow with the number of columns.
const smallCells = 8192

func newChunkSize(options Options, columns int) chunkSize {
	// most bounds the scan of a chunk whose rows a condition filters out.
	const first, most = 128, 100_000
	s := chunkSize{rows: new(atomic.Int64), most: most, unmeasured: new(atomic.Int64)}
	s.unmeasured.Store(int64(max(first, smallCells/max(columns, 1))))
	if options.MaxRowsPerSecond > 0 {
		s.most = min(most, max(options.MaxRowsPerSecond/4, 1))
	}
	s.set(first)
	return s
}

func (s chunkSize) get() int        { return int(s.rows.Load()) }
func (s chunkSize) set(rows int)    { s.rows.Store(int64(min(max(rows, 1), s.most))) }
func (s chunkSize) shrink(from int) { s.set(from / overrun) }

// allows reports whether a chunk may hold this many rows, whatever their cost. Ranges grow while a
// condition filters out all their rows, and every row of the next range may match.
func (s chunkSize) allows(rows int) bool {
	limit := s.unmeasured.Load()
	return limit == 0 || int64(rows) <= limit
}

// span is a planned chunk: the rows after the previous span, up to a key or the table's end.
type span struct {
	upTo Key
	rows int
	// done is closed once the remaining fields are set.
	done chan struct{}
	reading
	err error
}

// copyKeyed sends a table in ranges of its key. One goroutine finds the bounds,
// several read between them, and the chunks are merged in order.
func (w *worker) copyKeyed(t *task) error {
	keyset := w.keyset
	var after, limit Key
	err := w.from.with(func(conn *mysqlconn.Conn) (err error) {
		if err = keyset.CheckWalkable(conn); err == nil {
			after, limit, err = t.bounds(conn, keyset)
		}
		return err
	})
	if err != nil {
		return err
	}
	members := t.members(func(job *Job) bool { return job.After.equal(after) })

	planning, stopPlanning := context.WithCancel(w.ctx)
	defer stopPlanning()
	// With the one being merged and the one being handed over, that makes Readers + 1.
	spans := make(chan *span, w.Readers-1)
	var planErr error
	var goroutines sync.WaitGroup
	goroutines.Go(func() {
		defer close(spans)
		planErr = w.plan(planning, keyset, after, limit, func(s *span, condition string) {
			spans <- s
			goroutines.Go(func() {
				defer close(s.done)
				s.reading, s.err = w.read(t, condition, true)
			})
		})
	})
	first := after == nil
	for s := range spans {
		<-s.done
		if err != nil {
			w.release(s.reading)
			continue
		}
		if err = s.err; err == nil {
			s.First, s.Last = first, s.upTo == nil
			first = false
			s.Accept = w.advance(t, members, s.Count, s.Last, func(job *Job) { job.After, job.KeyShape = s.upTo, keyset.shape })
			err = w.merge(s.reading)
			// Only now is the cost of a table's first chunk known.
			w.size.set(min(overrun*s.rows, s.rows*w.ChunkCost/max(s.window.Cost(len(s.Rows), s.Count), 1)))
		}
		if errors.Is(err, errTooLarge) || errors.Is(err, pipeline.ErrStale) {
			w.size.shrink(s.rows)
		}
		if err != nil {
			stopPlanning()
		}
	}
	goroutines.Wait()
	return cmp.Or(err, planErr)
}

// plan cuts after < key <= limit into spans.
func (w *worker) plan(ctx context.Context, keyset Keyset, after, limit Key, start func(s *span, condition string)) error {
	for last := false; !last; {
		s := &span{rows: w.size.get(), done: make(chan struct{})}
		w.limiter.wait(ctx, s.rows)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		err := w.from.with(func(conn *mysqlconn.Conn) (err error) {
			s.upTo, err = keyset.Boundary(conn, after, limit, s.rows)
			return err
		})
		if err != nil {
			return err
		}
		last = s.upTo == nil
		if last {
			s.upTo = limit
		} else if s.upTo.equal(after) {
			return errors.New("the server sorts the key differently from how it compares it")
		}
		condition, err := keyset.Between(after, s.upTo)
		if err != nil {
			return err
		}
		start(s, condition)
		after = s.upTo
	}
	return nil
}

// bounds returns the cursor key of the destinations that are furthest behind in a table, and the
// key of the next destinations, or nil.
func (t *task) bounds(conn *mysqlconn.Conn, keyset Keyset) (after, limit Key, err error) {
	var keys []Key
	for _, cursor := range t.cursors {
		if cursor != nil && cursor.KeyShape != keyset.shape {
			cursor.After = nil // DDL has changed the order, so the table starts again
		}
		if cursor != nil && !slices.ContainsFunc(keys, cursor.After.equal) {
			keys = append(keys, cursor.After)
		}
	}
	// One key is before another if a row lies between them. If no row lies between them in either
	// direction, their order makes no difference.
	slices.SortFunc(keys, func(a, b Key) int {
		var between Key
		if a != nil && b != nil && err == nil {
			between, err = keyset.Boundary(conn, a, b, 1)
		}
		if a == nil || between != nil {
			return -1
		}
		return 1
	})
	return keys[0], append(keys, nil)[1], err
}
