package layout

import "github.com/millrace-cdc/millrace/pipeline/change"

// Framing is an upper bound on what Kafka adds to RecordSize for a batch of one record.
const Framing = 128

// RecordSize returns the size that max_record_size limits.
func RecordSize(r *change.Record) int {
	const lengths = 8
	size := len(r.Key) + len(r.Value)
	for _, header := range r.Headers {
		size += len(header.Key) + len(header.Value) + lengths
	}
	return size
}
