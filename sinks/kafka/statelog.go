package kafka

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-cdc/millrace/sinks"
)

// stateLog reads the state topic. It makes its own fetch requests, because only
// they tell when the end is reached: markers, aborted records and compaction
// leave no last record to wait for.
type stateLog struct {
	*link
	topic  *topicInfo
	values map[string][]byte // the last committed value of each key
	next   int64             // the offset that values have reached
}

// openStateLog returns nil if the topic does not exist and is not to be created.
func (l *link) openStateLog(create bool) (*stateLog, error) {
	topics, err := l.describe(l.stateTopic)
	if err != nil {
		return nil, err
	}
	if topics[l.stateTopic].missing() {
		if !create {
			return nil, nil
		}
		if failures, err := l.create(l.stateSpec()); err != nil || len(failures) > 0 {
			return nil, errors.Join(err, failures[l.stateTopic])
		}
	}
	if topics, err = l.await(l.stateTopic); err != nil {
		return nil, err
	}
	l.progress(0)
	topic := topics[l.stateTopic]
	switch policy, known := topic.config[cleanupPolicy]; {
	case !known:
		return nil, fmt.Errorf("cannot tell whether state topic %s is compacted: allow DescribeConfigs on it", topic.name)
	case policy != "compact":
		return nil, sinks.Fatal(fmt.Errorf("state topic %s has %s=%s, so Kafka would delete checkpoints: set it to compact alone",
			topic.name, cleanupPolicy, policy))
	case len(topic.leaders) != 1:
		return nil, sinks.Fatal(fmt.Errorf("state topic %s has %d partitions: it must have one", topic.name, len(topic.leaders)))
	}
	return &stateLog{link: l, topic: topic, values: map[string][]byte{}}, nil
}

func (s *sink) stateSpec() topicSpec {
	return topicSpec{
		name: s.stateTopic, partitions: 1,
		required: map[string]string{cleanupPolicy: "compact"},
		preferred: map[string]string{
			"unclean.leader.election.enable": "false",
			// Every start reads the topic, and the open segment is never compacted.
			"segment.bytes": strconv.Itoa(16 << 20),
			maxMessageBytes: strconv.Itoa(8 << 20),
		},
	}
}

func (s *stateLog) offsetAt(end int64) (int64, error) {
	for tries := 0; ; tries++ {
		if offset, known := s.offsetsAt(end, s.topic)[partition{s.topic.name, 0}]; known {
			return offset, nil
		}
		if err := s.findLeader(tries, kerr.LeaderNotAvailable); err != nil {
			return 0, err
		}
	}
}

// catchUp reads what is committed up to the end. It waits for open transactions
// for as long as patience, and then leaves off before them.
func (s *stateLog) catchUp(patience time.Duration) (err error) {
	s.next, err = s.scan(s.next, kgo.ReadCommitted(), patience, func(r *kgo.Record) {
		s.values[string(r.Key)] = bytes.Clone(r.Value)
	})
	return err
}

// lastClaim returns the claim in force, which has no ID if there is none. Claims
// are written outside transactions, so it looks past those that are open.
func (s *stateLog) lastClaim() (claim, error) {
	_, err := s.scan(s.next, kgo.ReadUncommitted(), s.longestWait(), func(r *kgo.Record) {
		if string(r.Key) == claimKey {
			s.values[claimKey] = bytes.Clone(r.Value)
		}
	})
	if err != nil || s.values[claimKey] == nil {
		return claim{}, err
	}
	last, err := decodeClaim(s.values[claimKey])
	return last, s.damaged(err)
}

func (s *stateLog) decode() (*state, error) {
	decoded, err := decodeState(s.values)
	return decoded, s.damaged(err)
}

func (s *stateLog) damaged(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errNewer):
		return sinks.Fatal(fmt.Errorf("state topic %s: %w", s.topic.name, err))
	}
	return sinks.Fatal(fmt.Errorf("state topic %s cannot be used: %w. To start over, delete that topic and %s, and set source.start",
		s.topic.name, err, s.env.StateDir))
}

// scan visits records from offset to the high watermark and returns how far it
// came. The last stable offset would not do: a marker that is still on its way
// holds that below the latest commit.
func (s *stateLog) scan(offset int64, isolation kgo.IsolationLevel, patience time.Duration, visit func(*kgo.Record)) (int64, error) {
	end, err := s.offsetAt(highWatermark)
	if err != nil {
		return 0, err
	}
	for tries, moved := 0, time.Now(); offset < end; tries++ {
		answer, err := s.fetch(offset, isolation)
		switch {
		case errors.Is(err, kerr.OffsetOutOfRange):
			start, err := s.offsetAt(logStart)
			if err != nil {
				return 0, err
			}
			if start <= offset {
				return 0, fmt.Errorf("state topic %s has shrunk while it was read", s.topic.name)
			}
			offset = start
			continue
		case kerr.IsRetriable(err):
			if err := s.findLeader(tries, err); err != nil {
				return 0, err
			}
			continue
		case err != nil:
			return 0, fmt.Errorf("reading state topic %s: %w", s.topic.name, err)
		}
		options := kgo.ProcessFetchPartitionOpts{Offset: offset, IsolationLevel: isolation, Topic: s.topic.name}
		fetched, next := kgo.ProcessFetchPartition(options, answer, kgo.DefaultDecompressor(), nil)
		if fetched.Err != nil {
			return 0, fmt.Errorf("reading state topic %s: %w", s.topic.name, fetched.Err)
		}
		for _, r := range fetched.Records {
			visit(r)
		}
		if next > offset {
			offset, tries, moved = next, 0, time.Now()
			s.progress(0)
		} else if time.Since(moved) >= patience {
			break
		} else if err := s.pause(tries, fmt.Errorf("a transaction is open on state topic %s", s.topic.name)); err != nil {
			return 0, err
		}
	}
	return offset, nil
}

func (s *stateLog) fetch(offset int64, isolation kgo.IsolationLevel) (*kmsg.FetchResponseTopicPartition, error) {
	if s.topic.leaders[0] < 0 {
		return nil, kerr.LeaderNotAvailable
	}
	p := kmsg.NewFetchRequestTopicPartition()
	p.FetchOffset, p.PartitionMaxBytes = offset, 1<<20
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{{Topic: s.topic.name, TopicID: s.topic.id, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
	if isolation == kgo.ReadCommitted() {
		request.IsolationLevel = 1
	}
	response, err := request.RequestWith(s.ctx, s.client.Broker(int(s.topic.leaders[0])))
	if err != nil {
		return nil, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return nil, errors.Join(errors.New("the broker's answer lacks the topic"), kerr.ErrorForCode(response.ErrorCode))
	}
	answer := &response.Topics[0].Partitions[0]
	return answer, kerr.ErrorForCode(answer.ErrorCode)
}

func (s *stateLog) findLeader(tries int, cause error) error {
	if err := s.pause(tries, fmt.Errorf("state topic %s: %w", s.topic.name, cause)); err != nil {
		return err
	}
	topics, err := s.describe(s.topic.name)
	if err == nil && topics[s.topic.name].err == nil {
		s.topic.leaders = topics[s.topic.name].leaders
	}
	return err
}
