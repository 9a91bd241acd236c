package broker

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// readCommitted is the wire value of that isolation level.
const readCommitted = 1

// PartitionLog reads one partition. It makes its own fetch requests, because only their
// responses show when the end is reached. With markers, aborted records and compaction,
// there may be no last record to wait for.
type PartitionLog struct {
	link   *Link
	topic  *Topic
	number int32
	end    int64
}

// End returns the high watermark as of the last Scan.
func (p *PartitionLog) End() int64 { return p.end }

// Log returns a reader of one of a topic's partitions.
func (l *Link) Log(topic *Topic, number int32) *PartitionLog {
	return &PartitionLog{link: l, topic: topic, number: number}
}

// OffsetAt waits until the partition has a leader.
func (p *PartitionLog) OffsetAt(end Bound) (int64, error) {
	for tries := 0; ; tries++ {
		if offset, known := p.link.OffsetsAt(end, p.topic)[Partition{p.topic.Name, p.number}]; known {
			return offset, nil
		}
		if err := p.findLeader(tries, kerr.LeaderNotAvailable); err != nil {
			return 0, err
		}
	}
}

// Scan visits records from offset to the high watermark, and returns the offset that it
// reached. Stopping at the last stable offset would be wrong: while a marker is in
// flight, that offset is below the latest commit.
func (p *PartitionLog) Scan(offset int64, isolation kgo.IsolationLevel, patience time.Duration, visit func(*kgo.Record) error) (int64, error) {
	end, err := p.OffsetAt(HighWatermark)
	if err != nil {
		return 0, err
	}
	p.end = end
	for tries, moved := 0, time.Now(); offset < end; tries++ {
		answer, err := p.Fetch(offset, isolation)
		switch {
		case errors.Is(err, kerr.OffsetOutOfRange):
			start, err := p.OffsetAt(LogStart)
			if err != nil {
				return 0, err
			}
			if start <= offset {
				return 0, fmt.Errorf("topic %s was truncated while it was being read", p.topic.Name)
			}
			offset = start
			continue
		case kerr.IsRetriable(err):
			if err := p.findLeader(tries, err); err != nil {
				return 0, err
			}
			continue
		case err != nil:
			return 0, fmt.Errorf("reading topic %s: %w", p.topic.Name, err)
		}
		options := kgo.ProcessFetchPartitionOpts{Offset: offset, IsolationLevel: isolation, Topic: p.topic.Name, Partition: p.number}
		fetched, next := kgo.ProcessFetchPartition(options, answer, kgo.DefaultDecompressor(), nil)
		if fetched.Err != nil {
			return 0, fmt.Errorf("reading topic %s: %w", p.topic.Name, fetched.Err)
		}
		for _, r := range fetched.Records {
			if err := visit(r); err != nil {
				return 0, err
			}
		}
		if next > offset {
			offset, tries, moved = next, 0, time.Now()
			p.link.Progress()
		} else if time.Since(moved) >= patience {
			break
		} else if err := p.link.Pause(tries, fmt.Errorf("a transaction is open on topic %s; "+
			"if it stays open for minutes, a broker has lost its commit or abort marker: see kafka-transactions.sh find-hanging", p.topic.Name)); err != nil {
			return 0, err
		}
	}
	return offset, nil
}

// Fetch makes one request for the records from offset on.
func (p *PartitionLog) Fetch(offset int64, isolation kgo.IsolationLevel) (*kmsg.FetchResponseTopicPartition, error) {
	if p.topic.Leaders[p.number] < 0 {
		return nil, kerr.LeaderNotAvailable
	}
	from := kmsg.NewFetchRequestTopicPartition()
	from.Partition, from.FetchOffset, from.PartitionMaxBytes = p.number, offset, 1<<20
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{{Topic: p.topic.Name, TopicID: p.topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{from}}}
	if isolation == kgo.ReadCommitted() {
		request.IsolationLevel = readCommitted
	}
	response, err := p.link.fetch(p.topic.Leaders[p.number], request)
	if err != nil {
		return nil, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return nil, errors.Join(errors.New("the topic is missing from the broker's response"), kerr.ErrorForCode(response.ErrorCode))
	}
	answer := &response.Topics[0].Partitions[0]
	return answer, kerr.ErrorForCode(answer.ErrorCode)
}

func (p *PartitionLog) findLeader(tries int, cause error) error {
	if err := p.link.Pause(tries, fmt.Errorf("topic %s: %w", p.topic.Name, cause)); err != nil {
		return err
	}
	topics, err := p.link.Describe(p.topic.Name)
	if err == nil && topics[p.topic.Name].Err == nil && len(topics[p.topic.Name].Leaders) >= len(p.topic.Leaders) {
		p.topic.Leaders = topics[p.topic.Name].Leaders
	}
	return err
}

// fetch retries while the response is empty because of a quota. The client waits out each
// throttle period.
func (l *Link) fetch(leader int32, request *kmsg.FetchRequest) (*kmsg.FetchResponse, error) {
	l.fetching.Store(true)
	defer l.fetching.Store(false)
	for {
		response, err := request.RequestWith(l.ctx, l.client.Broker(int(leader)))
		if err != nil || len(response.Topics) > 0 || response.ThrottleMillis == 0 {
			return response, err
		}
	}
}
