package verify

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/millrace-cdc/millrace/connector/internal/mysqlconn"
	"github.com/millrace-cdc/millrace/connector/internal/snapshot"
	"github.com/millrace-cdc/millrace/pipeline/change"
)

const (
	// chunkRows keeps each SELECT, and so each read view and metadata lock, short.
	chunkRows = 20_000
	// batchBytes is how many rows are gathered to be encoded together.
	batchBytes    = 256 << 10
	progressEvery = 10 * time.Second
)

func (r *round) scanOnSource() error {
	if err := r.awaitVisible(); err != nil {
		return err
	}
	for _, t := range r.tables {
		if t.Verdict == "" {
			t.err = r.with(func(conn *mysqlconn.Conn) error { return r.scan(conn, t) })
		}
	}
	return nil
}

// scan adds a table's rows into their keys' histories.
func (r *round) scan(conn *mysqlconn.Conn, t *table) error {
	r.Log.Info("reading", "table", t.Table)
	keyset, err := snapshot.ReadKeyset(r.Server, conn, t.selection.Table())
	if err != nil {
		return err
	}
	if err := keyset.CheckWalkable(conn); err != nil {
		return err
	}
	if err := r.scanRanges(conn, t, keyset); err != nil {
		return err
	}
	// A change of collation reorders the key, but does not show in the table definition.
	now, err := snapshot.ReadKeyset(r.Server, conn, t.selection.Table())
	if err == nil && now.Shape() != keyset.Shape() {
		err = errRedefined
	}
	return err
}

func (r *round) scanRanges(conn *mysqlconn.Conn, t *table, keyset snapshot.Keyset) error {
	size := chunkRows
	if r.MaxRowsPerSecond > 0 {
		size = min(size, max(r.MaxRowsPerSecond/4, 1))
	}
	start, told := time.Now(), time.Now()
	// The rate limit counts the rows that are read, because a row filter may pass few of them.
	for after, read := snapshot.Key(nil), size; ; read += size {
		upTo, err := keyset.Boundary(conn, after, nil, size)
		if err != nil {
			return err
		}
		if upTo != nil && slices.EqualFunc(upTo, after, bytes.Equal) {
			return errors.New("the server sorts the key differently from how it compares it")
		}
		condition, err := keyset.Between(after, upTo)
		if err != nil {
			return err
		}
		if err := r.scanChunk(conn, t, keyset, condition); err != nil || upTo == nil {
			return err
		}
		after = upTo
		if time.Since(told) > progressEvery {
			told = time.Now()
			r.Log.Info("reading", "table", t.Table, "rows", t.Rows)
		}
		if r.MaxRowsPerSecond > 0 {
			if err := r.sleep(time.Duration(read)*time.Second/time.Duration(r.MaxRowsPerSecond) - time.Since(start)); err != nil {
				return err
			}
		}
	}
}

func (r *round) scanChunk(conn *mysqlconn.Conn, t *table, keyset snapshot.Keyset, condition string) error {
	rows, err := conn.Select("SELECT " + t.selection.Columns() + keyset.From() + " WHERE " + condition)
	var batch []byte
	for more := true; more && err == nil; {
		for batch = batch[:0]; more && len(batch) < batchBytes; {
			batch, more, err = rows.Next(batch)
		}
		if err != nil {
			return err
		}
		err = t.selection.EachRow(batch, func(e *change.Event, row []byte) error { return r.takeRow(t, e, t.cutKey(row)) })
	}
	return err
}

// cutKey returns the key's cells of a row that is known to be well formed, as parseKey reads them.
func (t *table) cutKey(row []byte) []byte {
	t.cut, t.cells = t.cut[:0], t.cells[:0]
	for range t.sent.Columns {
		cell, _, size, _ := mysql.LengthEncodedString(row)
		t.cut, row = append(t.cut, cell), row[size:]
	}
	for _, i := range t.sent.Key {
		t.cells = appendBytes(t.cells, t.cut[i])
	}
	return t.cells
}

func parseKey(cells []byte) (key snapshot.Key) {
	for len(cells) > 0 {
		var cell []byte
		cell, cells = cutBytes(cells)
		key = append(key, cell)
	}
	return key
}

// takeRow has the sink encode a row, and then decodes the result like a message from the topic.
func (r *round) takeRow(t *table, e *change.Event, cells []byte) error {
	e.Op = change.Insert
	r.encoded.Reset()
	if err := r.Encoder.Encode(e, &r.encoded); err != nil {
		return err
	}
	if len(r.encoded.Records) == 0 || r.encoded.Records[0].Key == nil {
		return errors.New("the sink writes no keyed record for the table's rows")
	}
	record := &r.encoded.Records[0]
	row, err := r.Decoder.Decode(record.Key, record.Value, func(change.TableName) *change.Table { return t.sent })
	if err != nil {
		return err
	}
	if row == nil {
		return errors.New("the sink's message for a row cannot be decoded as a row")
	}
	for i, value := range row.Columns[:len(e.After)] {
		if value == nil && e.After[i].State == change.Null { // a format may leave nulls out
			row.Columns[i] = []byte("null")
		}
	}
	t.Rows++
	return r.enter(t, record.Key, entry{phase: selected, row: r.digest(row, false), cells: cells})
}
