package debezium

import (
	"slices"
	"sync"

	"github.com/google/uuid"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/format"
	"github.com/millrace-cdc/millrace/sinks/internal/format/connect"
)

const (
	newKeyHeader = "__debezium.newkey"
	oldKeyHeader = "__debezium.oldkey"
	// omittedHeader replaces the other formats' list of omitted columns, because the envelope's schema has
	// no field for it.
	omittedHeader = "__millrace.omitted"

	// slabHeaders is the number of headers that one allocation serves.
	slabHeaders = 1024
)

var runID = sync.OnceValue(uuid.NewString)

// headers makes the headers of records. Most records share one list. Other lists are
// allocated from slabs, because a change.Buffer has no room for them.
type headers struct {
	context []change.Header
	added   []Addition
	slab    []change.Header
}

func newHeaders(o *Options) (h headers) {
	if o.ContextHeaders {
		h.context = []change.Header{
			{Key: "__debezium.context.connectorLogicalName", Value: []byte(o.Prefix)},
			{Key: "__debezium.context.taskId", Value: []byte("0")},
			{Key: "__debezium.context.connectorName", Value: []byte(o.Connector)},
			{Key: "__debezium.context.runId", Value: []byte(runID())},
		}
	}
	if o.Flatten != nil {
		h.added = o.Flatten.Headers
	}
	return h
}

func keyHeader(out *change.Buffer, name string, t *table, key *connect.Value) change.Header {
	start := len(out.Bytes)
	out.Bytes = connect.AppendHeader(out.Bytes, &t.headerKeySchema, key)
	return change.Header{Key: name, Value: format.Tail(out, start)}
}

// of returns the headers of a row's record. Debezium gives a tombstone the added op twice.
func (h *headers) of(out *change.Buffer, otherKey change.Header, envelope *[envelopeMembers]connect.Value, tombstone bool) []change.Header {
	if otherKey.Key == "" && len(h.added) == 0 {
		return h.context
	}
	if most := 1 + len(h.context) + 2*len(h.added); cap(h.slab) < most {
		h.slab = make([]change.Header, 0, max(most, slabHeaders))
	}
	list := h.slab
	if otherKey.Key != "" {
		list = append(list, otherKey)
	}
	list = append(list, h.context...)
	first := len(list)
	for i := range h.added {
		added := &h.added[i]
		header := change.Header{Key: added.schema.Field}
		if value := added.of(envelope); value.State == change.Present {
			start := len(out.Bytes)
			out.Bytes = connect.AppendHeader(out.Bytes, &added.schema, value)
			header.Value = format.Tail(out, start)
		}
		list = append(list, header)
	}
	for i := range h.added {
		if tombstone && h.added[i].member == envelopeOp {
			list = append(list, list[first+i])
		}
	}
	h.slab = list[len(list):]
	return slices.Clip(list)
}
