package source

import (
	"strings"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Earliest returns a checkpoint that all of the given ones have reached, with the highest of their Seqs.
func Earliest(checkpoints []*change.Checkpoint) *change.Checkpoint {
	first := checkpoints[0]
	for _, other := range checkpoints[1:] {
		if behind, ahead := !other.Reached(first), !first.Reached(other); behind && !ahead || behind == ahead && other.Seq < first.Seq {
			first = other
		}
	}
	common := *first
	for _, other := range checkpoints {
		common.Seq = max(common.Seq, other.Seq)
		if !other.Reached(&common) { // two servers committed in different orders
			common.GTIDs, common.Partial = common.GTIDs.Intersection(other.GTIDs), nil
		}
	}
	return &common
}

// DescribeCheckpoint formats a checkpoint for display. The checkpoint may be nil.
func DescribeCheckpoint(checkpoint *change.Checkpoint) string {
	if checkpoint == nil {
		return "no checkpoint"
	}
	text := checkpoint.Position.String()
	if !checkpoint.Time.IsZero() {
		text += "  " + checkpoint.Time.UTC().Format(time.RFC3339)
	}
	return strings.TrimSpace(text + "  " + checkpoint.GTIDs.String())
}
