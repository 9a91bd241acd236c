package broker

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Partition names one partition of a topic.
type Partition struct {
	Topic  string
	Number int32
}

// A Bound is one end of a partition.
type Bound int

// The bounds.
const (
	LogStart      Bound = iota
	LastStable          // where read_committed consumers stop
	HighWatermark       // where the others do
)

// OffsetsAt returns one end of those partitions whose leaders answer.
func (l *Link) OffsetsAt(end Bound, topics ...*Topic) map[Partition]int64 {
	const latest, earliest = -1, -2
	offsets := map[Partition]int64{}
	for topics := range slices.Chunk(topics, 10*TopicsPerRequest) {
		request, timestamp := kmsg.NewPtrListOffsetsRequest(), int64(latest)
		switch end {
		case LogStart:
			timestamp = earliest
		case LastStable:
			request.IsolationLevel = readCommitted
		}
		for _, t := range topics {
			topic := kmsg.ListOffsetsRequestTopic{Topic: t.Name}
			for number, leader := range t.Leaders {
				if leader >= 0 {
					p := kmsg.NewListOffsetsRequestTopicPartition()
					p.Partition, p.Timestamp = int32(number), timestamp
					topic.Partitions = append(topic.Partitions, p)
				}
			}
			request.Topics = append(request.Topics, topic)
		}
		for _, shard := range l.client.RequestSharded(l.ctx, request) {
			response, ok := shard.Resp.(*kmsg.ListOffsetsResponse)
			if shard.Err != nil || !ok {
				continue
			}
			for _, topic := range response.Topics {
				for _, p := range topic.Partitions {
					if p.ErrorCode == 0 && p.Offset >= 0 {
						offsets[Partition{topic.Topic, p.Partition}] = p.Offset
					}
				}
			}
		}
	}
	return offsets
}
