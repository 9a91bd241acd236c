// Package outbox turns the rows of an outbox table into events with their own topic,
// key, payload and headers, as Debezium's EventRouter does.
package outbox

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
	"github.com/millrace-cdc/millrace/sinks/internal/routing"
)

const (
	// cachedTopics bounds the memory that distinct route values take.
	cachedTopics = 1024
	// slabHeaders is the number of headers that one allocation serves. A
	// change.Buffer has no room for them.
	slabHeaders = 1024
	// maxAhead is half of what Kafka 4 allows by default, because clocks differ.
	maxAhead = 30 * time.Minute

	none = -1 // the index of a column that is not used
)

// Options name the columns. With no KeyColumn, keys are null.
type Options struct {
	Topic                                                  *routing.Template
	RouteColumn, KeyColumn, PayloadColumn, TimestampColumn string
	// With any Envelope, the value is a JSON object of the payload and those columns.
	Headers, Envelope            []Placement
	KeyEncoding, PayloadEncoding Encoding
	// TombstoneOnEmpty sends a null value for a payload that is NULL or blank text.
	TombstoneOnEmpty bool
}

// Encoding says how a column becomes a key or a value.
type Encoding uint8

// Values of Encoding.
const (
	Plain    Encoding = iota // the column's own text or bytes
	JSON                     // a JSON value, in which text is quoted
	Expanded                 // like JSON, but text that is a JSON object is not quoted
)

// PayloadMember is the payload's name in an envelope.
const PayloadMember = "payload"

// Placement gives a column a name among the headers or in the envelope.
type Placement struct{ Column, Name string }

// encoder serves one table definition and one goroutine.
type encoder struct {
	*Options
	columns                        []change.Column
	spell                          format.Spelling
	formatHeaders                  []change.Header
	route, key, payload, timestamp int
	headers, envelope              []int
	labels                         []string // of the envelope's members
	used                           []int

	topics map[string]string // by route value
	value  []byte
	slab   []change.Header
}

// NewEncoder returns an encoder of one table's rows, which sets their routes. It drops
// updates and deletions, which are the outbox's housekeeping. rows is the sink's
// encoder for other tables, and is used only if it is a format.Speller.
func NewEncoder(options *Options, table *change.Table, rows change.Encoder) (change.Encoder, error) {
	speller, spells := rows.(format.Speller)
	if !spells {
		speller = ownSpeller{}
	}
	enc := &encoder{
		Options: options, columns: table.Columns, spell: speller.Spell(table), formatHeaders: speller.Headers(),
		route: none, key: none, timestamp: none, topics: map[string]string{},
	}
	var err error
	find := func(name, setting string) int {
		column, missing := routing.FindColumn(table, name, "outbox."+setting)
		enc.used, err = append(enc.used, column), cmp.Or(err, missing)
		return column
	}
	if options.Topic.HasRoute() {
		enc.route = find(options.RouteColumn, "route_column")
	}
	if options.KeyColumn != "" {
		enc.key = find(options.KeyColumn, "key_column")
	}
	if options.TimestampColumn != "" {
		enc.timestamp = find(options.TimestampColumn, "timestamp_column")
	}
	enc.payload = find(options.PayloadColumn, "payload_column")
	for _, header := range options.Headers {
		enc.headers = append(enc.headers, find(header.Column, "headers"))
	}
	for _, member := range options.Envelope {
		enc.envelope, enc.labels = append(enc.envelope, find(member.Column, "envelope")), append(enc.labels, format.Label(member.Name))
	}
	if err != nil {
		return nil, err
	}
	if enc.timestamp != none {
		if c := &table.Columns[enc.timestamp]; c.Type != change.DateTime && c.Type != change.Timestamp {
			return nil, fmt.Errorf("column %s of table %s is %v: outbox.timestamp_column takes a DATETIME or a TIMESTAMP", c.Name, table, c.Type)
		}
	}
	return enc, nil
}

func (enc *encoder) Encode(e *change.Event, out *change.Buffer) error {
	if e.Op != change.Insert && e.Op != change.Read {
		return nil
	}
	for _, column := range enc.used {
		if e.After[column].State == change.Absent {
			return routing.AbsentError(e, column)
		}
	}
	var key, payload []byte
	if enc.key != none {
		key = enc.encode(out, e, enc.key, enc.KeyEncoding)
	}
	switch {
	case enc.TombstoneOnEmpty && enc.isBlank(e, enc.payload):
	case len(enc.envelope) > 0:
		payload = enc.wrap(out, e)
	default:
		payload = enc.encode(out, e, enc.payload, enc.PayloadEncoding)
	}
	headers := enc.headersOf(out, e)
	record := out.Add(e, key, payload)
	record.Headers, record.Timestamp = headers, enc.timestampOf(e)
	record.Route = change.Route{Topic: enc.topicOf(e), Hash: routing.Hash(key)}
	return nil
}

func (enc *encoder) isText(e *change.Event, column int) bool {
	t := enc.columns[column].Type
	return e.After[column].State == change.Present && change.Char <= t && t <= change.Set
}

// isBlank follows Java's trim. Bytes are never blank: 08 01 is a whole protobuf message.
func (enc *encoder) isBlank(e *change.Event, column int) bool {
	v := &e.After[column]
	return v.State == change.Null || enc.isText(e, column) && !slices.ContainsFunc(v.Data, func(b byte) bool { return b > ' ' })
}

// wrap writes the envelope.
func (enc *encoder) wrap(out *change.Buffer, e *change.Event) []byte {
	start := len(out.Bytes)
	dst := enc.appendJSON(append(out.Bytes, `{"`+PayloadMember+`":`...), e, enc.payload, enc.PayloadEncoding)
	for i, column := range enc.envelope {
		dst = enc.appendJSON(append(dst, enc.labels[i]...), e, column, JSON)
	}
	out.Bytes = append(dst, '}')
	return format.Tail(out, start)
}

// appendJSON does not quote Plain text that is already a JSON value.
func (enc *encoder) appendJSON(dst []byte, e *change.Event, column int, encoding Encoding) []byte {
	v := &e.After[column]
	switch {
	case encoding == JSON || !enc.isText(e, column):
	case encoding == Plain && json.Valid(v.Data):
		return append(dst, v.Data...)
	case encoding == Expanded && bytes.HasPrefix(v.Data, []byte("{")) && json.Valid(v.Data):
		return format.AppendCompact(dst, v.Data)
	}
	dst, present := enc.spell(dst, column, v, format.AsJSON)
	if !present {
		return append(dst, "null"...)
	}
	return dst
}

// encode writes a key or a value.
func (enc *encoder) encode(out *change.Buffer, e *change.Event, column int, encoding Encoding) []byte {
	if encoding == Plain {
		return enc.write(out, e, column, format.AsPlain)
	}
	start := len(out.Bytes)
	out.Bytes = enc.appendJSON(out.Bytes, e, column, encoding)
	return format.Tail(out, start)
}

// write copies a column to out. Only NULL gives nil.
func (enc *encoder) write(out *change.Buffer, e *change.Event, column int, as format.Form) []byte {
	start := len(out.Bytes)
	grown, present := enc.spell(out.Bytes, column, &e.After[column], as)
	out.Bytes = grown
	switch {
	case !present:
		return nil
	case len(grown) == start:
		return []byte{}
	}
	return format.Tail(out, start)
}

func (enc *encoder) headersOf(out *change.Buffer, e *change.Event) []change.Header {
	if count := len(enc.formatHeaders) + len(enc.headers); cap(enc.slab) < count {
		enc.slab = make([]change.Header, 0, max(count, slabHeaders))
	}
	list := enc.slab
	list = append(list, enc.formatHeaders...)
	for i, column := range enc.headers {
		list = append(list, change.Header{Key: enc.Headers[i].Name, Value: enc.write(out, e, column, format.AsText)})
	}
	enc.slab = list[len(list):]
	return slices.Clip(list)
}

// timestampOf returns 0 (the send time) instead of a timestamp that Kafka would reject,
// because one such row would block the stream.
func (enc *encoder) timestampOf(e *change.Event) int64 {
	if enc.timestamp == none {
		return 0
	}
	millis, ok := format.UnixMilli(e.After[enc.timestamp].Data)
	if !ok || millis < 0 || millis > time.Now().Add(maxAhead).UnixMilli() {
		return 0
	}
	return millis
}

func (enc *encoder) topicOf(e *change.Event) string {
	enc.value = enc.value[:0]
	if enc.route != none {
		enc.value, _ = enc.spell(enc.value, enc.route, &e.After[enc.route], format.AsPlain)
	}
	topic, known := enc.topics[string(enc.value)]
	if !known {
		if len(enc.topics) == cachedTopics {
			clear(enc.topics)
		}
		topic = enc.Topic.EventTopic(e.Table.TableName, string(enc.value))
		if len(enc.value) <= routing.MaxName {
			enc.topics[string(enc.value)] = topic
		}
	}
	return topic
}
