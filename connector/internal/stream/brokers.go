package stream

import (
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/sinks/kafka"
)

// BrokerSet is the same for the same brokers in any order.
func BrokerSet(sink *kafka.Config) string {
	brokers := strings.Fields(strings.ToLower(strings.ReplaceAll(strings.Join(sink.Brokers, " "), ",", " ")))
	slices.Sort(brokers)
	return strings.Join(brokers, ",")
}
