package broker

import (
	"slices"
	"sync"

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

// OffsetsAt returns the offset at one end of each partition whose leader responds. It
// first asks the leaders listed in topics. Only for the remaining partitions does it
// let the client look up the leaders, which takes another round trip.
func (l *Link) OffsetsAt(end Bound, topics ...*Topic) map[Partition]int64 {
	offsets := map[Partition]int64{}
	var mu sync.Mutex
	note := func(response kmsg.Response, err error) {
		listed, ok := response.(*kmsg.ListOffsetsResponse)
		if err != nil || !ok {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		for _, topic := range listed.Topics {
			for _, p := range topic.Partitions {
				if p.ErrorCode == 0 && p.Offset >= 0 {
					offsets[Partition{topic.Topic, p.Partition}] = p.Offset
				}
			}
		}
	}
	for topics := range slices.Chunk(topics, 10*TopicsPerRequest) {
		var all []Partition
		byLeader := map[int32][]Partition{}
		for _, t := range topics {
			for number, leader := range t.Leaders {
				if p := (Partition{t.Name, int32(number)}); leader >= 0 {
					all, byLeader[leader] = append(all, p), append(byLeader[leader], p)
				}
			}
		}
		var asking sync.WaitGroup
		for leader, partitions := range byLeader {
			asking.Go(func() { note(l.client.Broker(int(leader)).Request(l.ctx, listOffsets(end, partitions))) })
		}
		asking.Wait()
		open := slices.DeleteFunc(all, func(p Partition) bool {
			_, answered := offsets[p]
			return answered
		})
		if len(open) > 0 {
			for _, shard := range l.client.RequestSharded(l.ctx, listOffsets(end, open)) {
				note(shard.Resp, shard.Err)
			}
		}
	}
	return offsets
}

// listOffsets requires partitions to be grouped by topic.
func listOffsets(end Bound, partitions []Partition) *kmsg.ListOffsetsRequest {
	const latest, earliest = -1, -2
	request, timestamp := kmsg.NewPtrListOffsetsRequest(), int64(latest)
	switch end {
	case LogStart:
		timestamp = earliest
	case LastStable:
		request.IsolationLevel = readCommitted
	}
	for i, p := range partitions {
		if i == 0 || p.Topic != partitions[i-1].Topic {
			request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: p.Topic})
		}
		topic, asked := &request.Topics[len(request.Topics)-1], kmsg.NewListOffsetsRequestTopicPartition()
		asked.Partition, asked.Timestamp = p.Number, timestamp
		topic.Partitions = append(topic.Partitions, asked)
	}
	return request
}
