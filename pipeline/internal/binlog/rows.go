package binlog

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

const (
	tableIDSize = 6
	// maxColumns is the servers' limit on a table, doubled for hidden columns.
	maxColumns = 8192
)

var rowsKinds = [256]struct {
	op                         change.Op
	extra, compressed, partial bool
}{
	WriteRowsV1Event:                 {op: change.Insert},
	UpdateRowsV1Event:                {op: change.Update},
	DeleteRowsV1Event:                {op: change.Delete},
	WriteRowsEvent:                   {op: change.Insert, extra: true},
	UpdateRowsEvent:                  {op: change.Update, extra: true},
	DeleteRowsEvent:                  {op: change.Delete, extra: true},
	PartialUpdateRowsEvent:           {op: change.Update, extra: true, partial: true},
	MariaCompressedWriteRowsV1Event:  {op: change.Insert, compressed: true},
	MariaCompressedUpdateRowsV1Event: {op: change.Update, compressed: true},
	MariaCompressedDeleteRowsV1Event: {op: change.Delete, compressed: true},
	MariaCompressedWriteRowsEvent:    {op: change.Insert, compressed: true, extra: true},
	MariaCompressedUpdateRowsEvent:   {op: change.Update, compressed: true, extra: true},
	MariaCompressedDeleteRowsEvent:   {op: change.Delete, compressed: true, extra: true},
}

// Rows is the content of a rows event: changes of one kind to one table.
type Rows struct {
	Op change.Op
	// StatementEnd marks a statement's last event, after which its table maps expire.
	StatementEnd bool

	partial bool // after images may hold JSON diffs
	width   int
	columns []byte // for each image of a row, a bitmap of the columns that it has
	images  []byte
}

// TableID returns the number that ties a rows event to its table map, from the
// body of either. It means nothing beyond their statement.
func TableID(body []byte) (uint64, error) {
	if len(body) < tableIDSize {
		return 0, errors.New("damaged event: it is too short for a table id")
	}
	return uint64(binary.LittleEndian.Uint32(body)) | uint64(binary.LittleEndian.Uint16(body[4:]))<<32, nil
}

// ParseRows reads an event of a type that IsRows. A compressed one is inflated
// into *inflated, which the result then aliases until that is used again.
func ParseRows(t EventType, body []byte, inflated *[]byte) (Rows, error) {
	kind := rowsKinds[t]
	if kind.op == 0 {
		return Rows{}, fmt.Errorf("found a %s event where a rows event was expected", t)
	}
	c := cursor{rest: body}
	c.take(tableIDSize)
	r := Rows{Op: kind.op, StatementEnd: c.uint(2)&statementEnd != 0, partial: kind.partial}
	if kind.extra {
		c.take(c.uint(2) - 2) // the size counts itself; less than that fails
	}
	r.readImages(&c, c.packed())
	if c.failed {
		return Rows{}, damaged(t)
	}
	if kind.compressed {
		var err error
		if *inflated, err = inflateEvent(recycle(*inflated), r.images); err != nil {
			return Rows{}, fmt.Errorf("damaged %s event: %w", t, err)
		}
		r.images = *inflated
	}
	return r, nil
}

func (r *Rows) readImages(c *cursor, width uint64) {
	if width > maxColumns {
		c.fail()
		return
	}
	r.width = int(width)
	size := bitmapSize(r.width)
	if r.Op == change.Update {
		size *= 2
	}
	r.columns = c.take(uint64(size))
	r.images = c.rest
}

// The plain form is the Op, these flags, the width in two bytes, the column
// bitmaps and the images. It never outlives the process.
const (
	plainStatementEnd = 1 << iota
	plainPartial
)

// AppendPlain appends r in an uncompressed form that ParsePlainRows reads.
func (r *Rows) AppendPlain(dst []byte) []byte {
	var flags byte
	if r.StatementEnd {
		flags |= plainStatementEnd
	}
	if r.partial {
		flags |= plainPartial
	}
	dst = append(dst, byte(r.Op), flags, byte(r.width), byte(r.width>>8))
	return append(append(dst, r.columns...), r.images...)
}

// PlainSize is the number of bytes that AppendPlain appends.
func (r *Rows) PlainSize() int { return 4 + len(r.columns) + len(r.images) }

// ParsePlainRows reads exactly what one call of AppendPlain appended.
func ParsePlainRows(plain []byte) (Rows, error) {
	c := cursor{rest: plain}
	op, flags := change.Op(c.uint(1)), c.uint(1)
	r := Rows{Op: op, StatementEnd: flags&plainStatementEnd != 0, partial: flags&plainPartial != 0}
	r.readImages(&c, c.uint(2))
	if c.failed || op != change.Update && (r.partial || op != change.Insert && op != change.Delete) {
		return Rows{}, errors.New("damaged rows in the transaction buffer")
	}
	return r, nil
}
