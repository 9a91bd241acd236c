package debezium

import (
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/pipeline/direct"
	"github.com/millrace-cdc/millrace/pipeline/direct/jsontext"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
	"github.com/millrace-cdc/millrace/sinks/internal/format/connect"
)

// jsonEncoder adds direct encoding to an encoder of JSON envelopes.
type jsonEncoder struct {
	*encoder
	keySchema, valueSchema bool

	frames  format.Cache[frame]
	origin  origin
	scratch connect.Value
}

// NewJSONEncoder is NewEncoder for connect.JSON.
func NewJSONEncoder(options Options, keySchema, valueSchema bool) change.Encoder {
	general := newEncoder(options, connect.JSON(keySchema, valueSchema))
	if options.Flatten != nil {
		return general
	}
	enc := &jsonEncoder{encoder: general, keySchema: keySchema, valueSchema: valueSchema}
	enc.frames = format.NewCache(enc.newFrame)
	return enc
}

// frame is the text that surrounds the images and the keys of one table's rows.
type frame struct {
	template *direct.Template // nil if the table's rows are declined

	valueHead, valueTail string
	keyHead, keyTail     string
	keyNames, keyFields  []byte // the members before and after the key's columns, if any
	// These are the parts of source that never change.
	sourceHead, database, table []byte
}

func (enc *jsonEncoder) newFrame(definition *change.Table) *frame {
	t, row := enc.describeTable(definition)
	envelope, f := enc.envelopeSchema(definition, row), &frame{}
	var valueErr, keyErr error
	if enc.valueSchema {
		f.valueHead, valueErr = connect.JSONHead(connect.ValuePart, &envelope)
		f.valueTail = "}"
	}
	if enc.keySchema {
		f.keyHead, keyErr = connect.JSONHead(connect.KeyPart, &t.keySchema)
		f.keyTail = "}"
	}
	if valueErr != nil || keyErr != nil {
		return f
	}
	f.valueHead += `{"before":`
	f.keyNames = constantsText(t.keySchema.Fields, t.keyNames)
	f.keyFields = constantsText(t.keySchema.Fields[len(t.headerKeySchema.Fields):], t.keyFields)
	head := connect.AppendString([]byte(`,"source":{"version":"`+Release+`","connector":`), []byte(enc.Connector))
	f.sourceHead = append(connect.AppendString(append(head, `,"name":`...), []byte(enc.Prefix)), `,"ts_ms":`...)
	f.database = append(connect.AppendString([]byte(`,"db":`), t.database.Data), `,"sequence":null,"ts_us":`...)
	f.table = append(connect.AppendString([]byte(`,"table":`), t.name.Data), `,"server_id":`...)
	f.template = enc.newTemplate(definition, row.Fields, t.columns)
	return f
}

func constantsText(fields []connect.Schema, values []connect.Value) (text []byte) {
	for i, value := range values {
		text = connect.AppendString(append(text, connect.Label(fields[i].Field)...), value.Data)
	}
	return text
}

func (enc *jsonEncoder) newTemplate(definition *change.Table, fields []connect.Schema, columns []column) *direct.Template {
	labels, writers := make([]string, len(fields)), make([]connect.FieldWriter, len(fields))
	for i := range fields {
		labels[i], writers[i] = connect.Label(fields[i].Field), connect.NewFieldWriter(&fields[i])
	}
	t := direct.NewTemplate(labels, definition.Key)
	if t == nil {
		return nil
	}
	// A value that does not fit its declared schema needs its own schema.
	mustFit := func(i int) bool { return enc.valueSchema || enc.keySchema && t.Columns[i].InKey() }
	for i := range fields {
		t.Columns[i].Form = formOf(definition.Columns[i].Type, fields[i].Type, columns[i].conversion)
		t.Columns[i].Required = mustFit(i) && !fields[i].Optional
	}
	t.Jackson = true
	t.AppendValue = func(dst []byte, i int, v *change.Value) (_ []byte, ok bool) {
		enc.space.convert(&enc.scratch, &columns[i], v)
		dst, fits := writers[i](dst, &enc.scratch)
		enc.scratch = connect.Value{}
		enc.space.reset()
		return dst, fits || !mustFit(i)
	}
	return t
}

var convertedForms = map[conversion]direct.Form{
	toDays: direct.Days, toMillis: direct.Millis, toMicros: direct.Micros, toZoned: direct.Zoned,
	toCompactJSON: direct.CompactDocument,
}

func formOf(from change.Type, to connect.Type, how conversion) direct.Form {
	switch {
	case how == asItIs && from <= change.BigInt && to != connect.Boolean:
		return direct.Integer
	case how == asItIs && to == connect.String:
		return direct.Text
	case how == toPlainDecimal && to == connect.String:
		return direct.Text
	case how == toPlainDecimal:
		return direct.Unscaled
	}
	return convertedForms[how]
}

// EncodeDirect implements direct.Encoder.
func (enc *jsonEncoder) EncodeDirect(e *change.Event, row direct.Row, out *change.Buffer) bool {
	f := enc.frames.Get(e.Table)
	if f.template == nil {
		return false
	}
	start := len(out.Bytes)
	dst, ok := row.AppendImages(append(out.Bytes, f.valueHead...), f.template)
	if !ok {
		return false
	}
	dst = enc.origin.appendSource(dst, e, f)
	if query := enc.QueryOf(e); len(query) > 0 {
		dst = append(connect.AppendString(append(dst, `,"query":`...), query), '}')
	} else {
		dst = append(dst, `,"query":null}`...)
	}
	dst = append(append(format.AppendBlock(dst, e, e.Seq), `,"op":"`...), byte(e.Op))
	out.Bytes = append(append(appendNow(dst), '}'), f.valueTail...)
	value := format.Tail(out, start)

	var key []byte
	if len(e.Table.Key) > 0 {
		start = len(out.Bytes)
		dst = f.template.AppendKey(append(append(out.Bytes, f.keyHead...), f.keyNames...))
		out.Bytes = append(jsontext.CloseObject(append(dst, f.keyFields...), start+len(f.keyHead)), f.keyTail...)
		key = format.Tail(out, start)
	}
	out.Add(e, key, value).Headers = enc.headers.context
	if enc.Tombstones && e.Op == change.Delete {
		out.Add(e, key, nil).Headers = enc.headers.context
	}
	return true
}

// appendNow closes op and appends the envelope's three times.
func appendNow(dst []byte) []byte {
	now := time.Now().UnixNano()
	dst = jsontext.AppendInt(append(dst, `","ts_ms":`...), now/1e6)
	dst = jsontext.AppendInt(append(dst, `,"ts_us":`...), now/1e3)
	return jsontext.AppendInt(append(dst, `,"ts_ns":`...), now)
}

// origin holds the text of source up to row, which the rows of one binlog event share.
type origin struct {
	tx       change.Transaction // a copy, because the pipeline reuses its own
	frame    *frame
	offset   uint64
	snapshot bool

	text, scratch []byte
}

// appendSource leaves out the last member, query.
func (o *origin) appendSource(dst []byte, e *change.Event, f *frame) []byte {
	if snapshot := e.Op == change.Read; o.offset != e.Origin.Offset || o.frame != f || o.snapshot != snapshot || o.tx != *e.Tx {
		o.tx, o.frame, o.offset, o.snapshot = *e.Tx, f, e.Origin.Offset, snapshot
		o.render()
	}
	dst = jsontext.AppendInt(append(dst, o.text...), int64(e.Origin.Index))
	if o.snapshot || o.tx.Thread == 0 {
		return append(dst, `,"thread":null`...)
	}
	return jsontext.AppendUint(append(dst, `,"thread":`...), uint64(o.tx.Thread))
}

func (o *origin) render() {
	tx, f := &o.tx, o.frame
	micros, position := max(tx.Time.UnixMicro(), 0), o.offset
	text := jsontext.AppendInt(append(o.text[:0], f.sourceHead...), micros/1000)
	if o.snapshot {
		text, position = append(text, `,"snapshot":"incremental"`...), tx.Position.Offset
	} else {
		text = append(text, `,"snapshot":"false"`...)
	}
	text = jsontext.AppendInt(append(text, f.database...), micros)
	text = jsontext.AppendInt(append(text, `,"ts_ns":`...), micros*1000)
	text = jsontext.AppendUint(append(text, f.table...), uint64(tx.ServerID))
	if tx.GTID.IsZero() {
		text = append(text, `,"gtid":null`...)
	} else {
		o.scratch = tx.GTID.Append(o.scratch[:0])
		text = connect.AppendString(append(text, `,"gtid":`...), o.scratch)
	}
	o.scratch = append(o.scratch[:0], tx.Position.File...)
	text = connect.AppendString(append(text, `,"file":`...), o.scratch)
	o.text = append(jsontext.AppendInt(append(text, `,"pos":`...), int64(position)), `,"row":`...)
}
