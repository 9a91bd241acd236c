package pipeline

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/internal/binlog"
	"github.com/millrace-cdc/millrace/pipeline/internal/schema"
)

// Cursor is where another binlog reader stopped, perhaps inside a transaction. That
// reader has delivered everything before Position, then Events more events, and then
// Rows rows of the next event.
//
// Deprecated: Exported only for Millrace's own packages.
type Cursor struct {
	Position     change.Position
	Events, Rows uint64
	// Begun is true if the reader has announced the transaction, as Debezium does with
	// BEGIN. If all events before the commit are delivered, it has also announced the end.
	Begun bool
}

// Resolve returns the position from which a stream resumes, and how much of the
// transaction there has been delivered, if any. The source must begin at the
// transaction boundary at or before the cursor, and Resolve closes it.
//
// The events inside a compressed transaction count one by one, as they do for Debezium.
// If the reader counted fewer events, some rows are repeated, but none are lost.
func (c Cursor) Resolve(source Source, server Server, catalog *Catalog) (change.Position, *change.Partial, error) {
	defer source.Close()
	r := &cursorReader{Cursor: c, catalog: catalog, maps: map[uint64]*binlog.TableMap{}}
	r.walker = walker{server: server.schema(), visitor: r}
	defer r.walker.payload.Close()
	defer r.payload.Close()
	reader := eventReader{source: source}
	for b := new(block); !r.ended; b.reset() {
		reader.read(b)
		if errors.Is(b.err, io.EOF) {
			return c.Position, nil, nil
		} else if b.err != nil {
			return c.Position, nil, r.walker.explain(b.err)
		}
		if err := r.step(&b.events[0]); err != nil {
			return c.Position, nil, err
		}
	}
	switch tx := &r.walker.tx; {
	case tx.Position.Compare(c.Position) > 0:
		return c.Position, nil, nil
	case !r.aligned:
		return c.Position, nil, fmt.Errorf("no event begins at %s, so the position does not belong to this server; "+
			"connect to the server that it came from", c.Position)
	case r.owesEnd():
		return tx.Position, &change.Partial{Position: tx.Position, GTID: tx.GTID, Tables: r.delivered}, nil
	case !r.undelivered:
		return change.Position{File: tx.Position.File, Offset: tx.End}, nil, nil
	case len(r.delivered) == 0:
		return tx.Position, nil, nil
	default:
		return tx.Position, &change.Partial{Position: tx.Position, GTID: tx.GTID, Tables: r.delivered}, nil
	}
}

// cursorReader visits one transaction.
type cursorReader struct {
	Cursor
	catalog  *Catalog
	walker   walker
	maps     map[uint64]*binlog.TableMap
	payload  binlog.PayloadReader
	inflated []byte

	// counted is the number of events from Position that precede the current one.
	counted uint64
	// aligned is true if Position is on an event boundary.
	aligned, ended bool

	delivered   []change.TableRows
	undelivered bool
	// owesDDL is true if a statement is undelivered. atCommit is true if all events before the commit are
	// delivered.
	owesDDL, atCommit bool
}

// owesEnd reports whether the transaction must continue without a second BEGIN, even if
// none or all of its rows are delivered. A checkpoint inside the transaction would skip
// its DDL.
func (r *cursorReader) owesEnd() bool {
	entered := r.Events > 0 || r.walker.tx.Position.Compare(r.Position) < 0
	return r.Begun && entered && !r.atCommit && !r.owesDDL
}

func (r *cursorReader) step(e *event) error {
	w := &r.walker
	w.advance(&e.Header)
	visit := r.visit
	if e.Type == binlog.PayloadEvent {
		visit = r.visitPayload
	}
	if err := visit(e.Header, e.body); err != nil {
		return w.locate(w.eventStart, err)
	}
	return nil
}

func (r *cursorReader) visit(header binlog.Header, body []byte) error {
	w := &r.walker
	if err := w.visit(&header, body); err != nil || !w.open && !r.ended {
		return err
	}
	// MariaDB sends annotation events only on request, so one event's end may not be the start of any
	// event that we see.
	r.aligned = r.aligned || w.eventStart == r.Position.Offset || w.position.Offset == r.Position.Offset
	if w.eventStart >= r.Position.Offset && header.Type != binlog.MariaAnnotateRowsEvent && w.position.Offset > w.eventStart {
		r.counted++
	}
	return nil
}

func (r *cursorReader) visitPayload(_ binlog.Header, body []byte) error {
	err := r.payload.Reset(body)
	for err == nil {
		var header binlog.Header
		if header, body, err = r.payload.Next(); errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = r.visit(header, body)
		}
	}
	return err
}

// passed reports whether all of the current event is delivered.
func (r *cursorReader) passed() bool {
	return r.walker.eventStart < r.Position.Offset || r.counted < r.Events
}

func (r *cursorReader) tableMap(body []byte) error {
	id, err := binlog.TableID(body)
	if err == nil {
		r.maps[id], err = binlog.ParseTableMap(r.walker.format, slices.Clone(body))
	}
	return err
}

func (r *cursorReader) rows(header *binlog.Header, body []byte) error {
	inPart := r.counted == r.Events && r.Rows > 0
	if !r.passed() && !inPart || r.walker.tx.Position.Compare(r.Position) > 0 {
		r.undelivered = true
		return nil
	}
	table, count, err := r.count(*header, body)
	if err != nil {
		return err
	}
	if !r.passed() && r.Rows < count {
		count, r.undelivered = r.Rows, true
	}
	i := slices.IndexFunc(r.delivered, func(t change.TableRows) bool { return t.TableName == table })
	if i < 0 {
		i, r.delivered = len(r.delivered), append(r.delivered, change.TableRows{TableName: table})
	}
	r.delivered[i].Rows += count
	return nil
}

func (r *cursorReader) count(header binlog.Header, body []byte) (table change.TableName, count uint64, err error) {
	id, err := binlog.TableID(body)
	m := r.maps[id]
	if err != nil || m == nil {
		return table, 0, errors.New("a rows event has no table map, so the binlog is damaged")
	}
	// The map gives the size of every value but those of the old temporal types.
	layout, err := binlog.NewLayout(m, nil, nil)
	if err != nil {
		return table, 0, err
	}
	if definition, unknown := r.catalog.tracker.Table(m.Name); unknown == nil {
		if exact, changed := binlog.NewLayout(m, definition.Columns, nil); changed == nil {
			layout = exact
		}
	}
	rows, err := binlog.ParseRows(header.Type, body, &r.inflated)
	if err != nil {
		return table, 0, err
	}
	n, err := layout.Count(rows)
	return m.Name, uint64(n), err
}

func (r *cursorReader) statement(_ binlog.Header, statement *schema.Statement, _ []byte) error {
	r.owesDDL = r.owesDDL || statement.Kind == schema.DDL && !r.passed()
	r.undelivered = r.undelivered || r.owesDDL
	return nil
}

func (r *cursorReader) obstacle(error) error {
	r.undelivered = true // so that the stream runs into the error itself
	return nil
}

func (r *cursorReader) end(outcome, string) error {
	r.ended, r.atCommit = true, r.counted <= r.Events
	return nil
}

func (r *cursorReader) begin()                  {}
func (r *cursorReader) previous(change.GTIDSet) {}
func (r *cursorReader) restarted()              {}
func (r *cursorReader) moved()                  {}
