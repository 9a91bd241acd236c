package shape

import (
	"slices"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/direct"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
)

type encoder struct {
	columns *Columns
	key     *BareKey
	format  change.Encoder
	direct  direct.Encoder
	tables  format.Cache[table]

	// These borrow from the current event.
	event         change.Event
	before, after []change.Value
}

type table struct {
	*change.Table
	keyPrefix []byte
	err       error
}

// Wrap returns an encoder that reshapes events for inner. If key is nil, the format's
// own keys are kept. Outbox events are not changed, because they are not rows.
func Wrap(inner change.Encoder, columns *Columns, key *BareKey) change.Encoder {
	if columns.IsZero() && key == nil {
		return inner
	}
	enc := &encoder{columns: columns, key: key, format: inner}
	enc.tables = format.NewCache(func(own *change.Table) *table {
		t := new(table)
		t.Table, t.err = columns.Table(own)
		if key != nil {
			t.keyPrefix = key.prefix(own.TableName)
		}
		return t
	})
	if len(columns.added) == 0 && key == nil { // new names need no values
		enc.direct, _ = inner.(direct.Encoder)
	}
	switch speller, spells := inner.(format.Speller); {
	case spells && enc.direct != nil:
		return struct {
			*encoder
			format.Speller
		}{enc, speller}
	case spells:
		return struct {
			change.Encoder
			format.Speller
		}{enc, speller}
	case enc.direct != nil:
		return enc
	}
	return struct{ change.Encoder }{enc}
}

// EncodeDirect implements direct.Encoder.
func (enc *encoder) EncodeDirect(e *change.Event, row direct.Row, out *change.Buffer) bool {
	t := enc.tables.Get(e.Table)
	enc.event = *e
	enc.event.Table = t.Table
	return t.err == nil && enc.direct.EncodeDirect(&enc.event, row, out)
}

// Encode implements change.Encoder.
func (enc *encoder) Encode(e *change.Event, out *change.Buffer) error {
	defer enc.release()
	shaped := &enc.event
	*shaped = *e
	if e.Statement != nil {
		shaped.Statement = enc.statement(e.Statement)
	}
	if e.Table == nil {
		return enc.format.Encode(shaped, out)
	}
	t := enc.tables.Get(e.Table)
	if t.err != nil {
		return t.err
	}
	shaped.Table, shaped.Omitted = t.Table, renamed(e.Omitted, e.Table, t.Table)
	shaped.Before, shaped.After = enc.extend(&enc.before, e.Before), enc.extend(&enc.after, e.After)
	first := len(out.Records)
	if err := enc.format.Encode(shaped, out); err != nil || enc.key == nil || !e.Op.IsRow() {
		return err
	}
	return enc.replaceKeys(t, out, first)
}

func (enc *encoder) release() {
	clear(enc.before)
	clear(enc.after)
	enc.event = change.Event{}
}

func (enc *encoder) extend(room *[]change.Value, image []change.Value) []change.Value {
	if image == nil || len(enc.columns.constants) == 0 {
		return image
	}
	*room = append(append((*room)[:0], image...), enc.columns.constants...)
	return *room
}

func renamed(names []string, own, shaped *change.Table) []string {
	names = slices.Clone(names)
	for n, name := range names {
		if i := slices.IndexFunc(own.Columns, func(c change.Column) bool { return c.Name == name }); i >= 0 {
			names[n] = shaped.Columns[i].Name
		}
	}
	return names
}

// statement describes a statement's tables as they appear in their rows. A table that
// cannot be reshaped stops the stream at its next row, if any.
func (enc *encoder) statement(own *change.Statement) *change.Statement {
	shape := func(table *change.Table) *change.Table {
		if table == nil {
			return nil
		}
		if shaped, err := enc.columns.Table(table); err == nil {
			return shaped
		}
		return table
	}
	statement := *own
	statement.Changes = nil
	for _, c := range own.Changes {
		statement.Changes = append(statement.Changes, change.TableChange{Name: c.Name, Old: shape(c.Old), New: shape(c.New)})
	}
	return &statement
}

func (enc *encoder) replaceKeys(t *table, out *change.Buffer, first int) (err error) {
	for i := first; i < len(out.Records); i++ {
		if len(t.Key) == 0 { // Maxwell gives each such row a random key
			out.Records[i].Key = nil
			continue
		}
		// If a format splits a key update, all records except the last belong to the old key.
		row := format.Row{Before: enc.event.Before, After: enc.event.After}
		if row.Before != nil && i < len(out.Records)-1 {
			row.After = nil
		}
		start := len(out.Bytes)
		if out.Bytes, err = enc.key.append(append(out.Bytes, t.keyPrefix...), t.Table, &row); err != nil {
			return err
		}
		out.Records[i].Key = format.Tail(out, start)
	}
	return nil
}
