package snapshot

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/pipeline"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

// keylessCopy is one attempt to copy a table that has no key. Without a key there is no cursor to
// resume from, so the table is read in one SELECT. Rows cannot be deduplicated by key either, so
// the SELECT's position in the binlog must be known exactly. That holds if the table did not change
// around the SELECT's start, or was locked then. An empty chunk marks that position in the stream.
type keylessCopy struct {
	*worker
	task   *task
	window *pipeline.Window
}

// quietTries is how many times a copy tries to find a pause in the writes before it locks the table
// or lets other tables go first.
const quietTries = 3

// copyKeyless returns a waitError if the table is too busy. When reading from a replica, it returns
// ErrWritten instead.
func (w *worker) copyKeyless(t *task) error {
	transactional, err := w.isTransactional(t)
	if err != nil {
		return err
	}
	unlocked, locked, tries := keylessCopy.fromView, keylessCopy.fromLockedView, quietTries
	if !transactional { // each try blocks the table's writers
		unlocked, locked, tries = keylessCopy.throughSpool, keylessCopy.throughLockedSpool, 1
	}
	for range tries {
		if err := w.tryKeyless(t, unlocked); !errors.Is(err, pipeline.ErrWritten) {
			return err
		}
	}
	if w.from != w.source {
		return pipeline.ErrWritten // a lock on a replica does not block the source's writers
	}
	if !w.LockKeyless {
		return waitError("the table has no key and is written without a pause; add a primary key, " +
			"or allow a brief lock with snapshot.lock_keyless: true")
	}
	return w.tryKeyless(t, locked)
}

func (w *worker) isTransactional(t *task) (transactional bool, err error) {
	err = w.from.with(func(conn *mysqlconn.Conn) error {
		found, err := conn.Query("SELECT 1 FROM information_schema.tables JOIN information_schema.engines USING (engine) " +
			"WHERE transactions = 'YES' AND table_schema = " + mysqlconn.QuoteText(t.Table.Database) + " AND table_name = " + mysqlconn.QuoteText(t.Table.Name))
		transactional = len(found) > 0
		return err
	})
	return transactional, err
}

func (w *worker) tryKeyless(t *task, try func(keylessCopy) error) error {
	window, err := w.open()
	if err != nil {
		return err
	}
	defer window.Close()
	return try(keylessCopy{w, t, window})
}

// fromView reads a transactional table. It selects no row until the read view is known to be valid.
func (k keylessCopy) fromView() error {
	return k.inView(func(conn *mysqlconn.Conn) error {
		if err := k.from.await(conn, k.window); err != nil {
			return err
		}
		if err := k.openView(conn); err != nil {
			return err
		}
		end, err := k.from.end(conn)
		if err != nil {
			return err
		}
		return k.merger.Merge(k.ctx, k.window, k.mark(end))
	})
}

// fromLockedView holds a lock, on a second connection, while the read view is created.
func (k keylessCopy) fromLockedView() error {
	return k.inView(func(conn *mysqlconn.Conn) error {
		k.conns.hangUp() // the server may allow no more connections than were open
		return k.markLocked(func(*mysqlconn.Conn) error { return k.openView(conn) })
	})
}

// inView sends the rows of the read view that begin opens and marks.
func (k keylessCopy) inView(begin func(*mysqlconn.Conn) error) error {
	var busy error
	err := k.from.with(func(conn *mysqlconn.Conn) error {
		commit := func() error { return conn.Exec("COMMIT") }
		err := begin(conn)
		if _, waits := errors.AsType[waitError](err); waits || errors.Is(err, pipeline.ErrWritten) {
			busy = err
			return commit() // the connection stays usable
		} else if err != nil {
			return err
		}
		rows, err := conn.Select(k.query(k.task, k.window, "TRUE"))
		if err != nil {
			return err
		}
		return k.send(rows, commit)
	})
	return cmp.Or(err, busy)
}

// openView creates conn's read view, and blocks DDL on the table.
func (k keylessCopy) openView(conn *mysqlconn.Conn) error {
	if err := conn.Exec("START TRANSACTION WITH CONSISTENT SNAPSHOT"); err != nil {
		return err
	}
	return conn.Exec("SELECT 1" + k.keyset.From() + " LIMIT 0")
}

// throughSpool reads a table whose engine blocks writers for as long as a SELECT lasts. The rows
// are written to disk at full speed, and sent from there at the allowed rate.
func (k keylessCopy) throughSpool() error {
	spool, err := newSpool(k.SpoolDir)
	if err != nil {
		return err
	}
	defer spool.close()
	filling, abandon := context.WithCancel(k.ctx)
	defer abandon()
	var marker errgroup.Group
	// Blocked writers commit as soon as the SELECT ends. So read the binlog's end while the SELECT
	// runs, unless there is no second connection.
	mark := func() error {
		end, err := k.from.binlogEnd()
		if err == nil {
			err = k.merger.Merge(k.ctx, k.window, k.mark(end))
		}
		if err != nil {
			abandon()
		}
		return err
	}
	err = k.from.with(func(conn *mysqlconn.Conn) error {
		rows, err := k.selectRows(conn, k.task, k.window, "TRUE")
		if err != nil {
			return err
		}
		return spool.fill(filling, rows, func() { marker.Go(mark) })
	})
	if err = cmp.Or(marker.Wait(), err); err != nil {
		return err
	}
	return k.send(spool, nil)
}

// throughLockedSpool keeps the lock until the rows are on disk, much as the SELECT itself would.
func (k keylessCopy) throughLockedSpool() error {
	spool, err := newSpool(k.SpoolDir)
	if err != nil {
		return err
	}
	defer spool.close()
	k.conns.hangUp() // the server may allow no more connections than were open
	err = k.markLocked(func(locker *mysqlconn.Conn) error {
		rows, err := locker.Select(k.query(k.task, k.window, "TRUE"))
		if err != nil {
			return err
		}
		return spool.fill(k.ctx, rows, func() {})
	})
	if err != nil {
		return err
	}
	return k.send(spool, nil)
}

// mark returns the chunk after which the table's changes are no longer part of the snapshot.
func (k keylessCopy) mark(end *change.Checkpoint) pipeline.Chunk {
	begin := func(job *Job) { job.reading, job.Rows = true, 0 }
	return pipeline.Chunk{First: true, End: end, Accept: k.advance(k.task, k.task.members(everyone), 0, false, begin)}
}

// markLocked runs fix while the table is locked against writes. fix must determine the rows of the
// snapshot.
func (k keylessCopy) markLocked(fix func(locker *mysqlconn.Conn) error) error {
	locker, err := lockTable(k.ctx, k.Server, k.task.Table)
	if err != nil {
		return err
	}
	defer locker.Close()
	if err := locker.Patient(func() error { return fix(locker) }); err != nil {
		return err
	}
	end, err := k.Server.BinlogEnd(locker) // an answer also proves that the lock was held throughout
	if mysqlconn.IsLost(err) {
		return waitError("the server ended the session that held the table lock: " + err.Error())
	} else if err != nil {
		return err
	}
	return k.merger.MergeLocked(k.ctx, k.window, k.mark(end), func() {
		_ = locker.Exec("UNLOCK TABLES") // if that fails, the session has ended
		locker.Close()
	})
}

// send merges the rows at the allowed rate. It reads one chunk ahead, and calls finish, if set, as
// soon as it has read the last row.
func (k keylessCopy) send(rows rowReader, finish func() error) (err error) {
	var ahead []byte
	var sizes []int
	most := 1 // until the encoded size of a row is known
	for more := true; more || len(sizes) > 0; most = k.size.most {
		for more && k.window.Cost(len(ahead), len(sizes)) < k.ChunkCost {
			start := len(ahead)
			ahead, more, err = rows.Next(ahead)
			if more {
				sizes = append(sizes, len(ahead)-start)
			} else if err == nil && finish != nil {
				err = finish()
			}
			if err != nil {
				return err
			}
		}
		var size, count int
		for count < min(len(sizes), most) && k.window.Cost(size, count) < k.ChunkCost {
			size, count = size+sizes[count], count+1
		}
		k.limiter.wait(k.ctx, count)
		chunk := pipeline.Chunk{Rows: ahead[:size], Count: count, Last: !more && count == len(sizes)}
		chunk.Accept = k.advance(k.task, k.task.members(everyone), count, chunk.Last, func(*Job) {})
		if err := k.merger.Merge(k.ctx, k.window, chunk); err != nil {
			return err
		}
		ahead, sizes = slices.Delete(ahead, 0, size), slices.Delete(sizes, 0, count)
	}
	return nil
}
