package layout

import "github.com/millrace-cdc/millrace/pipeline/change"

// Framing is at least what Kafka counts on top of RecordSize for a lone record.
const Framing = 128

// RecordSize is what max_record_size limits.
func RecordSize(r *change.Record) int {
	const lengths = 8
	size := len(r.Key) + len(r.Value)
	for _, header := range r.Headers {
		size += len(header.Key) + len(header.Value) + lengths
	}
	return size
}
