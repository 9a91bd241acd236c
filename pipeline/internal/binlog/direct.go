package binlog

import (
	"bytes"
	"encoding/binary"
	"math/bits"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/direct"
	"github.com/millrace-cdc/millrace/pipeline/direct/jsontext"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog/jsonb"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog/scalar"
)

// writtenRow is what a Decoder keeps while it serves as a direct.Row.
type writtenRow struct {
	// limit is the size above which a row is declined.
	limit int
	// size is the next row's size, once AppendImages has read it.
	size int
	// key holds the stored values of the key's columns, for each image in turn. NULL is nil.
	key [][]byte
	// value is passed to the template by pointer. It is a field to avoid an allocation.
	value change.Value
}

func (w *writtenRow) release() {
	clear(w.key[:cap(w.key)])
	w.value = change.Value{}
}

// Direct reports whether the next row is one that AppendImages can write, which means
// that its images have every column. AppendImages will decline a row of more than limit
// bytes. The caller continues with Skip or Next.
func (d *Decoder) Direct(limit int) bool {
	w := &d.walk
	d.written.size, d.written.limit = 0, limit
	return d.err == nil && len(w.rest) > 0 && !w.partial && w.first.columns == nil && w.second.columns == nil
}

// Skip skips the row, if AppendImages has validated it since Direct.
func (d *Decoder) Skip() bool {
	d.walk.rest = d.walk.rest[d.written.size:]
	return d.written.size > 0
}

// AppendImages implements direct.Row for the row that Next would return.
func (d *Decoder) AppendImages(dst []byte, t *direct.Template) (_ []byte, ok bool) {
	w := &d.walk
	row := w.rest[:min(len(w.rest), d.written.limit)]
	p, rest := w.layout.planFor(t), row
	d.text, d.written.key = recycle(d.text), d.written.key[:0]
	if w.op == change.Insert {
		dst = append(dst, "null"...)
	} else if dst, rest, ok = d.appendImage(dst, rest, p, t); !ok {
		return nil, false
	}
	dst = append(dst, direct.Between...)
	if w.op == change.Delete {
		dst = append(dst, "null"...)
	} else if dst, rest, ok = d.appendImage(dst, rest, p, t); !ok {
		return nil, false
	}
	d.written.size = len(row) - len(rest)
	return dst, w.op != change.Update || d.written.keepsKey()
}

func (w *writtenRow) keepsKey() bool {
	before, after := w.key[:len(w.key)/2], w.key[len(w.key)/2:]
	for i := range before {
		if !bytes.Equal(before[i], after[i]) || (before[i] == nil) != (after[i] == nil) {
			return false
		}
	}
	return true
}

// appendImage appends the image that data begins with.
func (d *Decoder) appendImage(dst, data []byte, p *plan, t *direct.Template) (_, rest []byte, ok bool) {
	object, at := len(dst), bitmapSize(len(p.steps))
	if at > len(data) {
		return nil, nil, false
	}
	for i := range p.steps {
		s := &p.steps[i]
		var stored []byte
		if !bitmap(data).has(i) {
			start, end := at, at+int(s.size)
			switch {
			case s.prefix == 0:
			case s.prefix == 1 && at < len(data):
				start, end = at+1, at+1+int(data[at])
			default:
				start, end = s.field.locate(data, at)
			}
			if end > len(data) {
				return nil, nil, false
			}
			stored, at = data[start:end], end
		}
		column, member := s.column, len(dst)
		if column == nil {
			continue
		}
		dst = column.AppendLabel(dst)
		switch {
		case stored == nil:
			dst, ok = append(dst, "null"...), !column.Required
		case s.action == writeSigned: // integers are inlined, because a call would cost more than writing them
			unused := (64 - 8*uint(len(stored))) & 63
			dst, ok = jsontext.AppendInt(dst, int64(littleEndian(stored)<<unused)>>unused), true
		case s.action == writeUnsigned:
			dst, ok = jsontext.AppendUint(dst, littleEndian(stored)), true
		default:
			dst, ok = d.appendValue(dst, stored, s, t)
		}
		if !ok {
			return nil, nil, false
		}
		if s.inKey {
			t.MarkKey(column, member, len(dst))
			d.written.key = append(d.written.key, stored)
		}
	}
	return jsontext.CloseObject(dst, object), data[at:], true
}

func (d *Decoder) appendValue(dst, stored []byte, s *planStep, t *direct.Template) ([]byte, bool) {
	// A case that leaves ok false has declined the value.
	var ok, ascii bool
	out, f := dst, s.field
	switch s.action {
	case writeChar:
		if len(stored) > 0 && stored[len(stored)-1] == ' ' {
			break
		}
		fallthrough
	case writeText:
		out, ascii, ok = t.AppendText(dst, stored)
		ok = ok && (ascii || f.charset.IsUTF8(stored))
	case writeLabel:
		if index := littleEndian(stored); index < uint64(len(f.labels)) {
			out, _, ok = t.AppendText(dst, f.labels[index])
		}
	case writeDocument:
		var traits jsontext.Traits
		compact := s.column.Form == direct.CompactDocument
		out, traits, ok = jsonb.AppendEscaped(append(dst, '"'), stored, d.walk.layout.jsonStyle, compact)
		ok = ok && (!t.Jackson || !traits.DifferInJackson(out[len(dst):]))
		out = append(out, '"')
	case writeDecimal:
		out, ok = closeString(s.decimal.Append(append(dst, '"'), stored))
	case writeUnscaled:
		if n, ok := s.decimal.Unscaled(stored); ok {
			return appendUnscaled(dst, n), true
		}
	case writeDate:
		out, ok = closeString(scalar.AppendDate(append(dst, '"'), stored))
	case writeDays:
		if days, ok := scalar.DateDays(stored); ok {
			return jsontext.AppendInt(dst, days), true
		}
	case writeDateTime:
		out, ok = closeString(scalar.AppendDateTime(append(dst, '"'), stored, f.scale))
	case writeMillis, writeMicros:
		if n, ok := scalar.DateTimeMicros(stored, f.scale); ok && n >= 0 {
			if s.action == writeMillis {
				n /= 1000
			}
			return jsontext.AppendUint(dst, uint64(n)), true
		}
	case writeTimestamp:
		out, ok = closeString(scalar.AppendTimestamp(append(dst, '"'), stored, f.scale))
	case writeZoned:
		out, ok = scalar.AppendTimestamp(append(dst, '"'), stored, f.scale)
		out[len(dst)+len(`"2006-01-02`)] = 'T'
		out, ok = append(out, `Z"`...), ok && binary.BigEndian.Uint32(stored) != 0
	}
	if ok {
		return out, true
	}
	if d.convert(&d.written.value, f, stored[:len(stored):len(stored)], nil) != nil {
		return nil, false
	}
	return t.AppendValue(out[:len(dst)], f.output, &d.written.value)
}

func closeString(dst []byte, ok bool) ([]byte, bool) { return append(dst, '"'), ok }

// appendUnscaled appends n in the form direct.Unscaled: its shortest big-endian two's complement.
func appendUnscaled(dst []byte, n int64) []byte {
	size := bits.Len64(uint64(n^n>>63))/8 + 1
	var whole [8]byte
	binary.BigEndian.PutUint64(whole[:], uint64(n))
	return jsontext.AppendShortBase64(dst, whole[8-size:])
}
