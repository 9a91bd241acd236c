// Package outbox turns the rows of an outbox table into events with a topic, key,
// payload and headers of their own, as Debezium's EventRouter does.
package outbox

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"slices"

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

	none = -1 // the index of a column that is not used
)

// Options name the columns. With no KeyColumn, keys are null.
type Options struct {
	Topic                                 *routing.Template
	RouteColumn, KeyColumn, PayloadColumn string
	// With any Envelope, the value is a JSON object of the payload and those columns.
	Headers, Envelope []Placement
	// JSONKey and JSONPayload write a JSON value in place of the column's own bytes.
	JSONKey, JSONPayload bool
	// TombstoneOnEmpty takes a blank payload for NULL.
	TombstoneOnEmpty bool
}

// PayloadMember is the payload's name in an envelope.
const PayloadMember = "payload"

// Placement gives a column a name among the headers or in the envelope.
type Placement struct{ Column, Name string }

// encoder serves one table definition and one goroutine.
type encoder struct {
	*Options
	fields              []format.Field
	route, key, payload int
	headers, envelope   []int
	labels              []string // of the envelope's members
	used                []int

	topics map[string]string // by route value
	value  []byte
	slab   []change.Header
}

// NewEncoder returns an encoder of one table's rows, which sets their routes. It
// drops updates and deletions, which are the outbox's housekeeping.
func NewEncoder(options *Options, table *change.Table) (change.Encoder, error) {
	enc := &encoder{Options: options, fields: format.Fields(table, format.Options{}), route: none, key: none, topics: map[string]string{}}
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
		key = enc.write(out, e, enc.key, enc.JSONKey)
	}
	switch {
	case enc.TombstoneOnEmpty && enc.isBlank(e, enc.payload):
	case len(enc.envelope) > 0:
		payload = enc.wrap(out, e)
	default:
		payload = enc.write(out, e, enc.payload, enc.JSONPayload)
	}
	headers := enc.headersOf(out, e)
	record := out.Add(e, key, payload)
	record.Headers, record.Route = headers, change.Route{Topic: enc.topicOf(e), Hash: routing.Hash(key)}
	return nil
}

func (enc *encoder) isBlank(e *change.Event, column int) bool {
	v := &e.After[column]
	return v.State == change.Null || enc.fields[column].Type > change.Double && len(bytes.TrimSpace(v.Data)) == 0
}

// wrap writes the envelope. A plain payload that is JSON stands in it as it is.
func (enc *encoder) wrap(out *change.Buffer, e *change.Event) []byte {
	field, v, start := &enc.fields[enc.payload], &e.After[enc.payload], len(out.Bytes)
	dst := append(out.Bytes, `{"`+PayloadMember+`":`...)
	if !enc.JSONPayload && v.State == change.Present && change.Char <= field.Type && field.Type <= change.JSON && json.Valid(v.Data) {
		dst = append(dst, v.Data...)
	} else {
		dst = field.AppendValue(dst, v)
	}
	for i, column := range enc.envelope {
		dst = enc.fields[column].AppendValue(append(dst, enc.labels[i]...), &e.After[column])
	}
	out.Bytes = append(dst, '}')
	return format.Tail(out, start)
}

// write copies a column to out. Only NULL gives nil.
func (enc *encoder) write(out *change.Buffer, e *change.Event, column int, asJSON bool) []byte {
	field, v, start := &enc.fields[column], &e.After[column], len(out.Bytes)
	switch {
	case v.State == change.Null:
		return nil
	case asJSON:
		out.Bytes = field.AppendValue(out.Bytes, v)
	default:
		out.Bytes = routing.AppendPlain(out.Bytes, field, v)
	}
	if len(out.Bytes) == start {
		return []byte{}
	}
	return format.Tail(out, start)
}

// headersOf writes bytes in base64, as Kafka Connect does in headers.
func (enc *encoder) headersOf(out *change.Buffer, e *change.Event) []change.Header {
	if cap(enc.slab) < len(enc.headers) {
		enc.slab = make([]change.Header, 0, max(len(enc.headers), slabHeaders))
	}
	list := enc.slab
	for i, column := range enc.headers {
		header := change.Header{Key: enc.Headers[i].Name}
		if data := e.After[column].Data; enc.fields[column].Type >= change.Binary && len(data) > 0 {
			start := len(out.Bytes)
			out.Bytes = base64.StdEncoding.AppendEncode(out.Bytes, data)
			header.Value = format.Tail(out, start)
		} else {
			header.Value = enc.write(out, e, column, false)
		}
		list = append(list, header)
	}
	enc.slab = list[len(list):]
	return slices.Clip(list)
}

func (enc *encoder) topicOf(e *change.Event) string {
	if enc.value = enc.value[:0]; enc.route != none {
		enc.value = routing.AppendPlain(enc.value, &enc.fields[enc.route], &e.After[enc.route])
	}
	topic, known := enc.topics[string(enc.value)]
	if !known {
		if len(enc.topics) == cachedTopics {
			clear(enc.topics)
		}
		if topic = enc.Topic.EventTopic(e.Table.TableName, string(enc.value)); len(enc.value) <= routing.MaxName {
			enc.topics[string(enc.value)] = topic
		}
	}
	return topic
}
