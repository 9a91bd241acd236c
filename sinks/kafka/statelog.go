package kafka

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-cdc/millrace/sinks"
)

// stateLog reads the state topic.
type stateLog struct {
	partitionLog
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
	return &stateLog{partitionLog: partitionLog{link: l, topic: topic}, values: map[string][]byte{}}, nil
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

// catchUp reads what is committed up to the end. It waits for open transactions
// for as long as patience, and then leaves off before them.
func (s *stateLog) catchUp(patience time.Duration) (err error) {
	s.next, err = s.scan(s.next, kgo.ReadCommitted(), patience, func(r *kgo.Record) error {
		s.values[string(r.Key)] = bytes.Clone(r.Value)
		return nil
	})
	return err
}

// lastClaim returns the claim in force, which has no ID if there is none. Claims
// are written outside transactions, so it looks past those that are open.
func (s *stateLog) lastClaim() (claim, error) {
	_, err := s.scan(s.next, kgo.ReadUncommitted(), s.longestWait(), func(r *kgo.Record) error {
		if string(r.Key) == claimKey {
			s.values[claimKey] = bytes.Clone(r.Value)
		}
		return nil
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
