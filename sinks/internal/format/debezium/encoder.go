package debezium

import (
	"fmt"
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
	"github.com/millrace-cdc/millrace/sinks/internal/format/connect"
)

type encoder struct {
	Options
	converter connect.Converter
	tables    format.Cache[table]
	ddl       schemaChanges
	headers   headers

	// Writers get pointers to these fields, which avoids allocating them.
	space      workspace
	source     source
	envelope   [envelopeMembers]connect.Value
	keys       [2]connect.Value
	underWrite connect.Value
}

// NewEncoder returns an encoder for one goroutine.
func NewEncoder(options Options, converter connect.Converter) change.Encoder {
	return newEncoder(options, converter)
}

func newEncoder(options Options, converter connect.Converter) *encoder {
	enc := &encoder{Options: options, converter: converter, source: newSource(&options), headers: newHeaders(&options)}
	enc.tables = format.NewCache(enc.newTable)
	return enc
}

func (enc *encoder) Encode(e *change.Event, out *change.Buffer) (err error) {
	switch e.Op {
	case change.Insert, change.Update, change.Delete, change.Read:
		err = enc.encodeRow(e, out)
	case change.DDL:
		err = enc.encodeDDL(e, out)
	}
	enc.space.reset()
	return err
}

func (enc *encoder) encodeRow(e *change.Event, out *change.Buffer) error {
	t := enc.tables.Get(e.Table)
	if t.err != nil {
		return t.err
	}
	before, after := enc.space.image(t, e.Before), enc.space.image(t, e.After)
	oldKey, newKey := &enc.keys[0], &enc.keys[1]
	enc.fillEnvelope(e, t)

	var space [2]format.Row
	switch rows := format.Split(e, e.Table.Key, &space); {
	case len(rows) == 1 && e.After == nil:
		*oldKey = enc.space.key(t, e.Table.Key, &before, &after)
		return enc.add(out, e, t, message{op: e.Op, seq: e.Seq, before: before, after: after, key: oldKey})
	case len(rows) == 1:
		*newKey = enc.space.key(t, e.Table.Key, &after, &before)
		return enc.add(out, e, t, message{op: e.Op, seq: e.Seq, before: before, after: after, key: newKey})
	}
	*oldKey, *newKey = enc.space.key(t, e.Table.Key, &before, &after), enc.space.key(t, e.Table.Key, &after, &before)
	deletion := message{op: change.Delete, seq: space[0].Seq, before: before, after: connect.Null, key: oldKey}
	deletion.otherKey = keyHeader(out, newKeyHeader, t, newKey)
	if err := enc.add(out, e, t, deletion); err != nil {
		return err
	}
	insertion := message{op: change.Insert, seq: space[1].Seq, before: connect.Null, after: after, key: newKey}
	insertion.otherKey = keyHeader(out, oldKeyHeader, t, oldKey)
	return enc.add(out, e, t, insertion)
}

// message is what differs between the two messages of an update that changes a key.
type message struct {
	op            change.Op
	seq           uint64
	before, after connect.Value
	key           *connect.Value
	otherKey      change.Header // zero unless the key changes
}

// fillEnvelope sets the members that do not depend on the message.
func (enc *encoder) fillEnvelope(e *change.Event, t *table) {
	now, m := time.Now().UnixNano(), &enc.envelope
	m[envelopeSource], m[envelopeTransaction] = enc.source.of(e, &t.database, &t.name), connect.Null
	if query := enc.QueryOf(e); len(query) > 0 {
		m[envelopeSource].Members[sourceQuery] = connect.Data(query)
	}
	m[envelopeMillis], m[envelopeMicros], m[envelopeNanos] = connect.Number(now/1e6), connect.Number(now/1e3), connect.Number(now)
}

// add adds a message's record and its tombstone, unless the options drop them.
func (enc *encoder) add(out *change.Buffer, e *change.Event, t *table, m message) error {
	enc.envelope[envelopeBefore], enc.envelope[envelopeAfter] = m.before, m.after
	enc.envelope[envelopeTransaction] = enc.block(e, m.seq)
	enc.envelope[envelopeOp] = connect.Data(enc.space.keep(append(enc.space.bytes, byte(m.op))))
	write, value, tombstone := t.writeValue, connect.Of(enc.envelope[:]...), enc.Tombstones && m.op == change.Delete
	if f := enc.Flatten; f != nil {
		tombstone = tombstone && f.Deletes == deletesRewriteWithTombstone
		switch {
		case m.op != change.Delete || f.rewrites():
			value = f.row(&enc.space, &enc.envelope)
		case f.Deletes == deletesDrop:
			return nil
		default:
			write, value = t.writeNoRow, connect.Null
		}
	}

	var keyBytes, valueBytes []byte
	var err error
	if len(e.Table.Key) > 0 {
		if keyBytes, err = enc.write(out, t.writeKey, *m.key); err != nil {
			return fmt.Errorf("the key of a row of %s: %w", e.Table, err)
		}
	}
	if write != nil {
		if valueBytes, err = enc.write(out, write, value); err != nil {
			return fmt.Errorf("a row of %s: %w", e.Table, err)
		}
	}
	headers := enc.headers.of(out, m.otherKey, &enc.envelope, false)
	if len(e.Omitted) > 0 {
		headers = append(slices.Clip(headers), change.Header{Key: omittedHeader, Value: format.AppendStrings(nil, e.Omitted)})
	}
	out.Add(e, keyBytes, valueBytes).Headers = headers
	if tombstone {
		headers = enc.headers.of(out, m.otherKey, &enc.envelope, true)
		out.Add(e, keyBytes, nil).Headers = headers
	}
	return nil
}

// write appends a key or a value to out.Bytes and returns it, or nil for a null.
func (enc *encoder) write(out *change.Buffer, write connect.Writer, value connect.Value) ([]byte, error) {
	enc.underWrite = value
	start := len(out.Bytes)
	grown, err := write(out.Bytes, &enc.underWrite)
	if err != nil || len(grown) == start {
		return nil, err
	}
	out.Bytes = grown
	return format.Tail(out, start), nil
}
