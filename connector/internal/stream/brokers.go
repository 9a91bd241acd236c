package stream

import (
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/sinks/kafka"
)

// BrokerSet returns a string that identifies a sink's brokers, whatever their order.
func BrokerSet(sink *kafka.Config) string {
	brokers := strings.Fields(strings.ToLower(strings.ReplaceAll(strings.Join(sink.Brokers, " "), ",", " ")))
	slices.Sort(brokers)
	return strings.Join(brokers, ",")
}
