package kafka

import (
	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
)

// NewPacker returns a Packer for one decode worker if sender is a *KafkaSender with the
// pipelined producer, and otherwise nil.
//
// It is not a method, because a sender that embeds a KafkaSender would inherit it, and
// that sender's own Send would not see the packed records.
//
// Deprecated: Exported only for Millrace's own packages.
func NewPacker(sender sinks.Sender) change.Packer {
	if s, ok := sender.(*KafkaSender); ok && s.sink.txn.Fast != nil {
		return s.sink.txn.Fast.NewPacker()
	}
	return nil
}
