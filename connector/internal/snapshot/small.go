package snapshot

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/pipeline"
)

// copyIfSmall sends a small keyed table as one chunk, and reports whether it tried.
//
// That chunk is read and merged like any other, so the same correctness argument holds. But it has
// no bounds and leaves no key in a cursor, which saves all queries about the key's order. The row
// count is only an estimate: a table that has outgrown it gives errTooLarge.
func (w *worker) copyIfSmall(t *task, selection pipeline.Selection) (tried bool, err error) {
	begun := slices.ContainsFunc(t.cursors, func(job *Job) bool { return job != nil && job.After != nil })
	if begun || w.setbacks > 0 {
		return false, nil // only ranges can resume from a key, or shrink
	}
	most := min(smallCells/len(w.table.Columns), w.ChunkCost/selection.Cost(0, 1), w.size.most)
	most = max(most, w.size.get())
	w.keyset = NewKeyset(w.table)
	w.keyset.primary = w.table.KeyIsPrimary
	var rows int
	err = w.from.with(func(conn *mysqlconn.Conn) (err error) {
		rows, err = w.keyset.countUpTo(conn, most+1)
		if mysqlconn.HasCode(err, mysql.ER_KEY_DOES_NOT_EXITS) { // a unique key is the implicit primary key
			w.keyset.primary = false
			rows, err = w.keyset.countUpTo(conn, most+1)
		}
		return err
	})
	if err != nil || rows > most {
		return false, err
	}
	w.limiter.wait(w.ctx, rows)
	r, err := w.read(t, "TRUE", true)
	if err != nil {
		return true, err
	}
	r.First, r.Last = true, true
	r.Accept = w.advance(t, t.members(everyone), r.Count, true, func(*Job) {})
	return true, w.merge(r)
}

// countUpTo counts the table's rows, and reads no more than most.
func (k Keyset) countUpTo(conn *mysqlconn.Conn, most int) (int, error) {
	row, err := conn.QueryRow(fmt.Sprintf("SELECT COUNT(*) FROM (SELECT 1%s LIMIT %d) AS counted", k.From(), most), 1)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(row[0])
}
