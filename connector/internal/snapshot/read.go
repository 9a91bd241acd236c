package snapshot

import (
	"errors"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/pipeline"
)

var errTooLarge = errors.New("the chunk is larger than planned")

// overrun is how many times its planned cost a chunk may have.
const overrun = 4

// reading is a chunk and the window in which it was read.
type reading struct {
	window *pipeline.Window
	pipeline.Chunk
}

// open opens a window on the current table.
func (w *worker) open() (*pipeline.Window, error) {
	window, err := w.merger.Open(w.ctx, w.table.TableName, nil)
	if err == nil && (window == nil || window.Table() != w.table) {
		err = pipeline.ErrStale
	}
	if err != nil && window != nil {
		window.Close()
	}
	return window, err
}

// read selects the rows of the current table that meet both the key condition and the job's
// condition. If bounded, it fails with errTooLarge on too many rows.
func (w *worker) read(t *task, keys string, bounded bool) (r reading, err error) {
	if r.window, err = w.open(); err != nil {
		return r, err
	}
	r.Rows = w.buffer()
	err = w.from.with(func(conn *mysqlconn.Conn) error {
		rows, err := w.selectRows(conn, t, r.window, keys)
		for more := err == nil; more; {
			r.Rows, more, err = rows.Next(r.Rows)
			if more {
				r.Count++
			}
			if bounded && r.Count > 1 && (r.window.Cost(len(r.Rows), r.Count) > overrun*w.ChunkCost || !w.size.allows(r.Count)) {
				return errTooLarge
			}
		}
		if err == nil {
			r.End, err = w.from.end(conn)
		}
		return err
	})
	if err != nil {
		r.window.Close()
	}
	return r, err
}

func (w *worker) selectRows(conn *mysqlconn.Conn, t *task, window *pipeline.Window, keys string) (*mysqlconn.Rows, error) {
	// Otherwise a stale row could permanently overwrite the change that was sent for it.
	if err := w.from.await(conn, window); err != nil {
		return nil, err
	}
	return conn.Select(w.query(t, window, keys))
}

func (w *worker) query(t *task, window *pipeline.Window, keys string) string {
	return "SELECT " + window.Columns() + w.keyset.From() + " WHERE " + keys + And(t.Where)
}

// And returns a user's condition as an AND clause. The condition may end in an SQL comment.
func And(condition string) string {
	if condition == "" {
		return ""
	}
	return " AND (" + condition + "\n)"
}

// merge puts a chunk into the stream, and releases its window and memory.
func (w *worker) merge(r reading) error {
	defer w.release(r)
	err := w.merger.Merge(w.ctx, r.window, r.Chunk)
	if err == nil {
		w.setbacks = 0
	}
	if err == nil && r.Count > 0 {
		w.size.unmeasured.Store(0)
	}
	return err
}

func (w *worker) buffer() []byte {
	select {
	case buffer := <-w.buffers:
		return buffer
	default:
		return nil
	}
}

func (w *worker) release(r reading) {
	if r.window != nil {
		r.window.Close()
	}
	if cap(r.Rows) <= 2*overrun*w.ChunkCost {
		select {
		case w.buffers <- r.Rows[:0]:
		default:
		}
	}
}

// copyKeys sends the rows with a job's keys, and deletions for those that do not exist.
func (w *worker) copyKeys(t *task) error {
	if len(w.table.Key) == 0 {
		return errors.New("the table has no key")
	}
	// Rows may be huge, so the keys go in groups that shrink until they fit.
	keys := t.Keys[:min(len(t.Keys), w.size.get())]
	var condition string
	err := w.from.with(func(conn *mysqlconn.Conn) (err error) {
		condition, err = w.keyset.find(conn, keys)
		return err
	})
	if err != nil {
		return err
	}
	w.limiter.wait(w.ctx, len(keys))
	r, err := w.read(t, condition, true)
	if err != nil {
		w.size.shrink(len(keys))
		return err
	}
	r.Expected, r.Wanted = w.keyset.rows(keys), len(keys)
	members := t.members(func(job *Job) bool { return len(job.Keys) == len(t.Keys) })
	r.Accept = w.advance(t, members, r.Count, len(keys) == len(t.Keys), func(job *Job) { job.Keys = job.Keys[len(keys):] })
	return w.merge(r)
}
