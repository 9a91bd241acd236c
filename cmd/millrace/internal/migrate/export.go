package migrate

import "github.com/millrace-cdc/millrace/pipeline/change"

// DebeziumOffsets returns, for encoding/json, the body of Kafka Connect's PATCH
// /connectors/NAME/offsets that makes Debezium resume from a checkpoint.
func DebeziumOffsets(topicPrefix string, at *change.Checkpoint) any {
	// Without the event and row fields, Debezium skips nothing after the position.
	offset := map[string]any{"file": at.Position.File, "pos": at.Position.Offset}
	if !at.GTIDs.IsZero() {
		offset["gtids"] = at.GTIDs.String()
	}
	if !at.Time.IsZero() {
		offset["ts_sec"] = at.Time.Unix()
	}
	return map[string]any{"offsets": []any{map[string]any{"partition": map[string]string{"server": topicPrefix}, "offset": offset}}}
}
