package pipeline

import (
	"errors"
	"io"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog"
	"github.com/millrace-cdc/millrace/pipeline/internal/resultset"
)

// A Window notes what the stream forwards of one table while a chunk is read.
type Window struct {
	Selection
	// Forwarded is where the stream stood when the window opened.
	Forwarded *change.Checkpoint

	closed atomic.Bool

	// The rest belongs to the parser until the window closes.
	stale bool
	// changed tells, for each key, whether the stream has sent the row whole.
	changed map[string]bool
	room    int // bytes left for changed
}

// Close may be called more than once.
func (w *Window) Close() { w.closed.Store(true) }

func (w *Window) isClosed() bool { return w.closed.Load() }

func (w *Window) watches(table change.TableName) bool {
	return !w.stale && w.Table().TableName == table && !w.isClosed()
}

func (w *Window) note(key []byte, whole bool) {
	const entrySize = 48
	if w.changed == nil {
		w.changed = map[string]bool{}
	}
	earlier, known := w.changed[string(key)]
	if !known {
		w.room -= len(key) + entrySize
	}
	w.changed[string(key)], w.stale = whole && (earlier || !known), w.stale || w.room < 0
}

// check fails if the chunk cannot be told from what the stream has sent.
func (w *Window) check(chunk Chunk) (err error) {
	if w.stale {
		return ErrStale
	}
	if !slices.Contains(slices.Collect(maps.Values(w.changed)), false) {
		return nil
	}
	// A row that was sent in part can be neither dropped nor trusted.
	var decoder resultset.Decoder
	var row []change.Value
	var key []byte
	for rows := chunk.Rows; len(rows) > 0; {
		if row, rows, err = decoder.Next(w.Table().Columns, rows); err != nil {
			return err
		}
		key, _ = appendKey(key[:0], w.Table().Key, row, nil)
		if whole, changed := w.changed[string(key)]; changed && !whole {
			return ErrStale
		}
	}
	return nil
}

// spoil makes the windows on a table stale.
func (p *parser) spoil(table change.TableName) {
	for _, w := range p.windows {
		w.stale = w.stale || w.watches(table)
	}
}

func (p *parser) spoilAll() {
	for _, w := range p.windows {
		w.stale = true
	}
}

// notice tells the windows on a table about committed rows.
func (p *parser) notice(bound *binding, plain []byte) error {
	table := bound.stored
	var watching []*Window
	for _, w := range p.windows {
		if !w.watches(table.TableName) {
			continue
		}
		if w.stale = len(table.Key) == 0 || w.projection != bound.projection; !w.stale {
			watching = append(watching, w)
		}
	}
	if len(watching) == 0 {
		return nil
	}
	rows, err := binlog.ParsePlainRows(plain)
	if err != nil {
		return err
	}
	var decoder binlog.Decoder
	var scratch [2][]change.Value
	var key []byte
	note := func(image, earlier []change.Value, whole bool) {
		var known bool
		key, known = appendKey(key[:0], table.Key, image, earlier)
		for _, w := range watching {
			if w.stale = w.stale || !known; !w.stale {
				w.note(key, whole)
			}
		}
	}
	for decoder.Reset(bound.layout, rows); ; {
		before, after, err := decoder.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if bound.rowEnd >= 0 {
			before, after = bound.current(before, &scratch[0]), bound.current(after, &scratch[1])
		}
		whole := !slices.ContainsFunc(after, func(v change.Value) bool { return v.State == change.Absent })
		if before != nil {
			note(before, nil, whole)
		}
		if after != nil {
			note(after, before, whole)
		}
	}
}
