package kafka

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-cdc/millrace/pipeline/change"
)

// Only a real broker loses markers: see TestTransactionEndsWhileAPartitionHasNoLeader.

// silence makes a partition of the orders give no offsets, as if it had no leader.
func (r *rig) silence(number int32) {
	r.ControlKey(kmsg.ListOffsets.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		r.KeepControl()
		asked := request.(*kmsg.ListOffsetsRequest)
		if !slices.ContainsFunc(asked.Topics, func(t kmsg.ListOffsetsRequestTopic) bool { return t.Topic == ordersTopic }) {
			return nil, nil, false
		}
		answer := kmsg.ListOffsetsResponseTopic{Topic: ordersTopic}
		for _, p := range asked.Topics[0].Partitions {
			empty := kmsg.ListOffsetsResponseTopicPartition{Partition: p.Partition}
			if p.Partition == number {
				empty.ErrorCode = kerr.KafkaStorageError.Code
			}
			answer.Partitions = append(answer.Partitions, empty)
		}
		response := asked.ResponseKind().(*kmsg.ListOffsetsResponse)
		response.Topics = append(response.Topics, answer)
		return response, nil, true
	})
}

func TestPartitionThatCannotBeSettledHoldsUpOnlyItsOwnBatches(t *testing.T) {
	simulated(t, func(t *testing.T) {
		r := newRig(t, kfake.SeedTopics(2, ordersTopic))
		r.config.Fallback.MaxSize = 0
		r.silence(1)
		p := r.start().upTo(1)
		p.buffer.Records[0].Route.Hash = 0
		p.send().upTo(2)
		p.buffer.Records[0].Route.Hash = 1
		err := p.writer.send(t.Context(), &change.Batch{Records: p.buffer.Records, Checkpoint: &change.Checkpoint{Position: position(3), Seq: 100}})
		expectError(t, err, ordersTopic)
		if written := r.PartitionInfos(ordersTopic)[1].HighWatermark; written != 0 {
			t.Errorf("the partition that was not settled has %d records", written)
		}
	})
}
