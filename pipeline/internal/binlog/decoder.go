package binlog

import (
	"errors"
	"io"
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog/jsonb"
)

// A Decoder turns the rows of an event into values. It reuses its memory from
// row to row and from event to event. The zero value is ready for Reset.
type Decoder struct {
	walk walk
	err  error

	values []change.Value // both images
	// text holds the row's values that are not slices of the event. When it has
	// to grow, earlier values keep the old array alive.
	text []byte
	// documents holds the stored JSON of a partial update's before image.
	documents [][]byte
	patcher   jsonb.Patcher

	written writtenRow
}

// Reset starts on the rows of an event. Next returns any error.
func (d *Decoder) Reset(l *Layout, r Rows) {
	d.release()
	d.err = d.walk.start(l, &r)
	d.values = slices.Grow(d.values, 2*l.wanted)[:2*l.wanted]
	if r.partial {
		d.documents = slices.Grow(d.documents, l.jsonColumns)[:l.jsonColumns]
	}
}

// release drops every reference to the event and to outgrown text.
func (d *Decoder) release() {
	clear(d.values)
	clear(d.documents)
	d.written.release()
	d.walk, d.values, d.documents, d.text = walk{}, d.values[:0], d.documents[:0], recycle(d.text)
}

// Next returns the images of the next row, or io.EOF after the last. An image is
// nil if the operation has none, and otherwise parallel to the layout's wanted
// columns. Both are valid until the next call.
func (d *Decoder) Next() (before, after []change.Value, err error) {
	if d.err == nil && !d.walk.nextRow() {
		d.err = io.EOF
	}
	if d.err == nil {
		d.text = recycle(d.text)
		before, after, d.err = d.row()
	}
	if d.err != nil {
		d.release()
		return nil, nil, d.err
	}
	return before, after, nil
}

func (d *Decoder) row() (before, after []change.Value, err error) {
	w := &d.walk
	first, second := []change.Value{}, []change.Value{}
	if n := w.layout.wanted; n > 0 {
		first, second = d.values[:n:n], d.values[n:]
	}
	clear(d.documents)
	if err := d.image(&w.first, first, nil); err != nil {
		return nil, nil, err
	}
	switch w.op {
	case change.Insert:
		return nil, first, nil
	case change.Delete:
		return first, nil, nil
	}
	var diffs bitmap
	if w.partial {
		var ok bool
		if diffs, ok = w.diffColumns(); !ok {
			return nil, nil, w.damaged()
		}
	}
	if err := d.image(&w.second, second, diffs); err != nil {
		return nil, nil, err
	}
	if w.omitsUnchanged {
		for i := range w.layout.fields {
			// The server may leave out a generated column although it has changed.
			if f := &w.layout.fields[i]; f.conversion != skip && !f.generated && second[f.output].State == change.Absent {
				second[f.output] = first[f.output]
			}
		}
	}
	return first, second, nil
}

func (d *Decoder) image(shape *imageShape, values []change.Value, diffs bitmap) error {
	w := &d.walk
	data, fields := w.rest, w.layout.fields
	at, nth := shape.nullsSize, 0
	if at > len(data) {
		return w.damaged()
	}
	for i := range fields {
		f := &fields[i]
		state := change.Absent
		if shape.columns == nil || shape.columns.has(i) {
			state = change.Present
			if bitmap(data).has(nth) {
				state = change.Null
			}
			nth++
		}
		if state != change.Present {
			if f.conversion != skip {
				values[f.output] = change.Value{State: state}
			}
			continue
		}
		start, end := at, at+f.size
		if f.prefix != 0 {
			start, end = f.locate(data, at)
		}
		if end > len(data) {
			return w.damaged()
		}
		at = end
		if f.conversion == skip {
			continue
		}
		if err := d.convert(&values[f.output], f, data[start:end:end], diffs); err != nil {
			return w.layout.columnError(i, err)
		}
	}
	w.rest = data[at:]
	return nil
}

var errNoDocument = errors.New("the binlog has only a partial update of this JSON document, not the full document: " +
	"set binlog_row_image=FULL or binlog_row_value_options=''")

// appendJSON appends the text of a stored document, or of the before image's
// document with the stored diffs applied.
func (d *Decoder) appendJSON(f *field, stored []byte, diffs bitmap) ([]byte, error) {
	style := d.walk.layout.jsonStyle
	if d.walk.partial && f.jsonIndex >= 0 {
		document := &d.documents[f.jsonIndex]
		if diffs != nil && diffs.has(f.jsonIndex) {
			if *document == nil {
				return nil, errNoDocument
			}
			return d.patcher.Append(d.text, *document, stored, style)
		}
		*document = stored
	}
	return jsonb.Append(d.text, stored, style)
}
