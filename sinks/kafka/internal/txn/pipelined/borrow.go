package pipelined

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// This file copies a huge value from its record straight into the client's request
// buffer. That one copy is unavoidable, because the client writes a request from a
// single buffer.

// borrow returns an uncompressed batch of one record, which points to the record's value.
func borrow(r *change.Record) batch {
	data := appendBeforeValue(make([]byte, headerSize), r, storedSize(r, 0, 0), 0, 0)
	b := batch{
		data: kbin.AppendVarint(data, int32(len(r.Value))), rest: [][]byte{r.Value, appendHeaders(nil, r)},
		records: 1, first: r.Timestamp, latest: r.Timestamp,
	}
	b.size = b.length() - headerSize
	return b
}

// borrowing is a request whose last batch borrows a value. The ProduceRequest has
// only the batch's data, since kmsg takes records in one piece.
type borrowing struct {
	*kmsg.ProduceRequest
	last *batch
}

// AppendTo replaces the end of the request: the last batch with its length, and in
// flexible versions the empty tags of the partition, the topic and the request.
func (r borrowing) AppendTo(dst []byte) []byte {
	appendLength, tags := kbin.AppendArrayLen, []byte(nil)
	if r.IsFlexible() {
		appendLength, tags = kbin.AppendCompactArrayLen, []byte{0, 0, 0}
	}
	dst = r.ProduceRequest.AppendTo(dst)
	dst = dst[:len(dst)-len(tags)-len(r.last.data)-len(appendLength(nil, len(r.last.data)))]
	dst = slices.Grow(appendLength(dst, r.last.length()), r.last.length()+len(tags))
	dst = append(dst, r.last.data...)
	for _, piece := range r.last.rest {
		dst = append(dst, piece...)
	}
	return append(dst, tags...)
}
