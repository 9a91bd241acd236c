package pipeline

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/millrace-cdc/millrace/pipeline/internal/binlog"
)

// This file carries the text of a statement from the event that announces it, through
// the transaction buffer and a run, to Event.Query of the statement's rows.

// pendingQuery is the text of the statement whose rows the parser is reading. It is
// added to the transaction buffer only before a captured row.
type pendingQuery struct {
	text []byte
	// unbuffered is true if the buffer's latest text may be a different one.
	unbuffered bool
}

func (p *parser) noteQuery(text []byte) {
	text = text[:min(len(text), p.extras.queryBytes)]
	if !utf8.Valid(text) { // the text is in the client's character set, and may hold binary literals
		text = bytes.ToValidUTF8(text, []byte("\uFFFD"))
	}
	p.query = pendingQuery{append(trimmed(p.query.text, p.limits.run), text...), true}
}

// bufferQuery is called before each rows event. A session can stop logging statement
// texts between two statements, so a text applies only up to its statement's last
// event.
func (p *parser) bufferQuery(body []byte, captured bool) error {
	if captured && p.query.unbuffered {
		p.query.unbuffered = false
		if err := p.buffer.addQuery(p.query.text); err != nil {
			return err
		}
	}
	if len(p.query.text) > 0 && binlog.EndsStatement(body) {
		p.noteQuery(nil)
	}
	return nil
}

// A statement text is an entry in the transaction buffer. It has this tag in place of a
// binding, then the text's length, then the text.
const queryTag = math.MaxUint32 - 1

func (b *txBuffer) addQuery(text []byte) error {
	var header [entrySize]byte
	binary.LittleEndian.PutUint32(header[0:], queryTag)
	binary.LittleEndian.PutUint32(header[4:], uint32(len(text)))
	b.memory = append(b.memory, header[:]...)
	b.cost += len(text)
	if len(text) > b.limit {
		return b.spill(text...)
	}
	b.memory = append(b.memory, text...)
	return b.spillIfFull()
}

// readQuery reads a statement text during a replay, after its header.
func (b *txBuffer) readQuery(header []byte) error {
	size := int(binary.LittleEndian.Uint32(header[4:]))
	b.query, b.newQuery = slices.Grow(b.query[:0], size)[:size], true
	return b.read(b.query)
}

// span is a part of run.raw.
type span struct{ start, end uint32 }

// placeQuery returns the place in the run of the statement text for the rows being
// replayed. A run holds each statement's text once.
func (r *run) placeQuery(b *txBuffer) span {
	if last := len(r.steps) - 1; !b.newQuery && last >= 0 && r.steps[last].kind == rowsStep {
		return r.steps[last].query
	}
	start := len(r.raw)
	r.raw, b.newQuery = append(r.raw, b.query...), false
	r.cost += len(b.query)
	return span{uint32(start), uint32(len(r.raw))}
}
