package kafka

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// readCommitted is that isolation level in a request.
const readCommitted = 1

// partitionLog reads one partition. It makes its own fetch requests, because only
// they tell when the end is reached: markers, aborted records and compaction
// leave no last record to wait for.
type partitionLog struct {
	*link
	topic  *topicInfo
	number int32
}

func (p *partitionLog) offsetAt(end bound) (int64, error) {
	for tries := 0; ; tries++ {
		if offset, known := p.offsetsAt(end, p.topic)[partition{p.topic.name, p.number}]; known {
			return offset, nil
		}
		if err := p.findLeader(tries, kerr.LeaderNotAvailable); err != nil {
			return 0, err
		}
	}
}

// scan visits records from offset to the high watermark and returns how far it
// came. The last stable offset would not do: a marker that is still on its way
// holds that below the latest commit.
func (p *partitionLog) scan(offset int64, isolation kgo.IsolationLevel, patience time.Duration, visit func(*kgo.Record) error) (int64, error) {
	end, err := p.offsetAt(highWatermark)
	if err != nil {
		return 0, err
	}
	for tries, moved := 0, time.Now(); offset < end; tries++ {
		answer, err := p.fetch(offset, isolation)
		switch {
		case errors.Is(err, kerr.OffsetOutOfRange):
			start, err := p.offsetAt(logStart)
			if err != nil {
				return 0, err
			}
			if start <= offset {
				return 0, fmt.Errorf("topic %s has shrunk while it was read", p.topic.name)
			}
			offset = start
			continue
		case kerr.IsRetriable(err):
			if err := p.findLeader(tries, err); err != nil {
				return 0, err
			}
			continue
		case err != nil:
			return 0, fmt.Errorf("reading topic %s: %w", p.topic.name, err)
		}
		options := kgo.ProcessFetchPartitionOpts{Offset: offset, IsolationLevel: isolation, Topic: p.topic.name, Partition: p.number}
		fetched, next := kgo.ProcessFetchPartition(options, answer, kgo.DefaultDecompressor(), nil)
		if fetched.Err != nil {
			return 0, fmt.Errorf("reading topic %s: %w", p.topic.name, fetched.Err)
		}
		for _, r := range fetched.Records {
			if err := visit(r); err != nil {
				return 0, err
			}
		}
		if next > offset {
			offset, tries, moved = next, 0, time.Now()
			p.progress(0)
		} else if time.Since(moved) >= patience {
			break
		} else if err := p.pause(tries, fmt.Errorf("a transaction is open on topic %s; "+
			"if that lasts for minutes, a broker has lost its marker: see kafka-transactions.sh find-hanging", p.topic.name)); err != nil {
			return 0, err
		}
	}
	return offset, nil
}

func (p *partitionLog) fetch(offset int64, isolation kgo.IsolationLevel) (*kmsg.FetchResponseTopicPartition, error) {
	if p.topic.leaders[p.number] < 0 {
		return nil, kerr.LeaderNotAvailable
	}
	from := kmsg.NewFetchRequestTopicPartition()
	from.Partition, from.FetchOffset, from.PartitionMaxBytes = p.number, offset, 1<<20
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{{Topic: p.topic.name, TopicID: p.topic.id, Partitions: []kmsg.FetchRequestTopicPartition{from}}}
	if isolation == kgo.ReadCommitted() {
		request.IsolationLevel = readCommitted
	}
	response, err := request.RequestWith(p.ctx, p.client.Broker(int(p.topic.leaders[p.number])))
	if err != nil {
		return nil, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return nil, errors.Join(errors.New("the broker's answer lacks the topic"), kerr.ErrorForCode(response.ErrorCode))
	}
	answer := &response.Topics[0].Partitions[0]
	return answer, kerr.ErrorForCode(answer.ErrorCode)
}

func (p *partitionLog) findLeader(tries int, cause error) error {
	if err := p.pause(tries, fmt.Errorf("topic %s: %w", p.topic.name, cause)); err != nil {
		return err
	}
	topics, err := p.describe(p.topic.name)
	if err == nil && topics[p.topic.name].err == nil && len(topics[p.topic.name].leaders) >= len(p.topic.leaders) {
		p.topic.leaders = topics[p.topic.name].leaders
	}
	return err
}
