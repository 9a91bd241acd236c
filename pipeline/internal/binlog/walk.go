package binlog

import (
	"encoding/binary"
	"fmt"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// An imageShape says which columns the before or after images of an event have.
// Each image is a bitmap of which of those are NULL, and the values of the rest.
type imageShape struct {
	columns   bitmap // nil if it has them all
	nullsSize int
}

func newImageShape(columns bitmap, width int) imageShape {
	count := columns.count(width)
	if count == width {
		columns = nil
	}
	return imageShape{columns, bitmapSize(count)}
}

// isWhole disregards generated columns, which MariaDB 11.8 leaves out of every update.
func (s *imageShape) isWhole(fields []field) bool {
	for i := range fields {
		if s.columns != nil && !s.columns.has(i) && !fields[i].generated {
			return false
		}
	}
	return true
}

// A walk goes through the rows of one event.
type walk struct {
	layout        *Layout
	op            change.Op
	partial       bool
	first, second imageShape // only an update has a second image
	rest          []byte
	// emptyRow is set while a zero-byte row is pending. With MINIMAL row images, that is
	// how an insert with only defaults is logged.
	emptyRow bool
	// omitsUnchanged marks an update under FULL_NODUP, which logs the whole row before
	// and only the changed columns after.
	omitsUnchanged bool
}

func (w *walk) start(l *Layout, r *Rows) error {
	*w = walk{layout: l, op: r.Op, partial: r.partial}
	if r.width != len(l.fields) {
		if len(r.images) == 0 { // an event that only ends a statement
			return nil
		}
		return fmt.Errorf("a rows event of %s has %d columns, but its table map has %d", l.table, r.width, len(l.fields))
	}
	size := bitmapSize(r.width)
	w.first = newImageShape(r.columns[:size], r.width)
	if r.Op == change.Update {
		w.second = newImageShape(r.columns[size:], r.width)
		w.omitsUnchanged = l.knowsNoDup && w.second.columns != nil && w.first.isWhole(l.fields)
	}
	if w.first.nullsSize+w.second.nullsSize == 0 && !r.partial {
		if len(r.images) > 0 {
			return w.damaged()
		}
		w.emptyRow = r.Op == change.Insert
	}
	w.rest = r.images
	return nil
}

// nextRow reports whether another row follows.
func (w *walk) nextRow() bool {
	more := len(w.rest) > 0 || w.emptyRow
	w.emptyRow = false
	return more
}

func (w *walk) damaged() error {
	return fmt.Errorf("a rows event of %s cannot be split into rows: the event is damaged, or the table's definition is wrong", w.layout.table)
}

// diffColumns reads what precedes an after image in a partial update: a bit for
// each JSON column of the table, set if its value is a list of diffs. It returns
// nil if none is.
func (w *walk) diffColumns() (diffs bitmap, ok bool) {
	const partialJSON = 1
	c := cursor{rest: w.rest}
	options := c.packed()
	if options == partialJSON {
		diffs = c.take(uint64(bitmapSize(w.layout.jsonColumns)))
	}
	w.rest = c.rest
	return diffs, !c.failed && options <= partialJSON
}

// locate returns the bounds of the content of the value that starts at data[at]. The
// end may be beyond data, and always is if the length prefix itself is truncated.
func (f *field) locate(data []byte, at int) (start, end int) {
	start = at + int(f.prefix)
	switch {
	case f.prefix == 0 || start > len(data):
		return start, start + f.size
	case f.prefix == 1:
		return start, start + int(data[at])
	case f.prefix == 2:
		return start, start + int(binary.LittleEndian.Uint16(data[at:]))
	}
	return start, start + int(min(littleEndian(data[at:start]), uint64(len(data))))
}

// skipImage skips one image and reports whether it is complete.
func (w *walk) skipImage(shape *imageShape) bool {
	if shape.columns == nil {
		if size := w.layout.fullImageSize(w.rest); size > 0 {
			w.rest = w.rest[size:]
			return true
		}
	}
	return w.skipColumns(shape)
}

// skipColumns is skipImage for any image.
func (w *walk) skipColumns(shape *imageShape) bool {
	data, fields := w.rest, w.layout.fields
	at, nth, nulls := shape.nullsSize, 0, byte(0)
	if at > len(data) {
		return false
	}
	for i, columns := 0, shape.columns; i < len(fields); i++ {
		if columns != nil && !columns.has(i) {
			continue
		}
		if nth&7 == 0 {
			nulls = data[nth>>3]
		}
		switch f := &fields[i]; {
		case nulls&1 != 0:
		case f.prefix == 0:
			at += f.size
		case at >= len(data):
			return false
		case f.prefix == 1:
			at += 1 + int(data[at])
		default:
			_, at = f.locate(data, at)
		}
		nth, nulls = nth+1, nulls>>1
	}
	if at > len(data) {
		return false
	}
	w.rest = data[at:]
	return true
}

// Count returns the number of rows, and fails unless they fill the event exactly.
// It does not look inside values.
func (l *Layout) Count(r Rows) (int, error) {
	var w walk
	if err := w.start(l, &r); err != nil {
		return 0, err
	}
	count := 0
	for ; w.nextRow(); count++ {
		ok := w.skipImage(&w.first)
		if ok && w.partial {
			_, ok = w.diffColumns()
		}
		if !ok || w.op == change.Update && !w.skipImage(&w.second) {
			return 0, w.damaged()
		}
	}
	return count, nil
}
