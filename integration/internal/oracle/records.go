package oracle

import (
	"testing"

	"github.com/millrace-cdc/millrace/integration/harness"
)

// Produced returns the records on the topic of [harness.Stream.ToKafka].
func Produced(t testing.TB, kafka *harness.Kafka, stream *harness.Stream) []Record {
	t.Helper()
	var records []Record
	for _, record := range kafka.ReadTopic(t, stream.Name) {
		records = append(records, Record{Key: record.Key, Value: record.Value, Keyed: true})
	}
	return records
}

// Dumped returns the records in the directory of [harness.Stream.ToFile].
func Dumped(stream *harness.Stream) []Record {
	var records []Record
	for _, value := range stream.Dumped() {
		records = append(records, Record{Value: value})
	}
	return records
}
