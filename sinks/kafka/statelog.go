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

const (
	stateRecordLimit = 8 << 20
	// markerRetention must exceed the time that reading the whole topic takes.
	markerRetention = 10 * time.Minute
)

// stateLog reads the state topic.
type stateLog struct {
	partitionLog
	values   map[string][]byte // the last committed value of each key
	requests requests          // kept apart: anybody may write them, also before the first claim
	writers  map[int64]bool    // the producer ids of the records that were read
	next     int64             // the offset that values have reached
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
	return &stateLog{partitionLog: partitionLog{link: l, topic: topic}, values: map[string][]byte{}, requests: requests{}, writers: map[int64]bool{}}, nil
}

func (s *sink) noStateTopic() error {
	return fmt.Errorf("state topic %s does not exist and create_topics is off: create it with one partition and %s=compact",
		s.stateTopic, cleanupPolicy)
}

func (s *sink) stateSpec() topicSpec {
	return topicSpec{
		name: s.stateTopic, partitions: 1,
		required: map[string]string{cleanupPolicy: "compact"},
		preferred: map[string]string{
			"unclean.leader.election.enable": "false",
			// Every start reads the topic, and the open segment is never compacted.
			"segment.bytes": strconv.Itoa(16 << 20),
			// Compaction keeps each commit's marker, 80 bytes, for this long. The default
			// of a day would be over a gigabyte for a busy stream.
			"delete.retention.ms": strconv.FormatInt(markerRetention.Milliseconds(), 10),
			maxMessageBytes:       strconv.Itoa(stateRecordLimit),
		},
	}
}

// catchUp reads what is committed up to the end. It waits for open transactions
// for as long as patience, and then leaves off before them.
func (s *stateLog) catchUp(patience time.Duration) (err error) {
	s.next, err = s.scan(s.next, kgo.ReadCommitted(), patience, func(r *kgo.Record) error {
		if !s.requests.take(r) {
			s.values[string(r.Key)] = bytes.Clone(r.Value)
			s.writers[r.ProducerID] = true
		}
		return nil
	})
	return err
}

// addLateRequests adds the requests behind an open transaction. It leaves out
// removals, because the checkpoint that has taken a request on may lie there too.
func (s *stateLog) addLateRequests() error {
	_, err := s.scan(s.next, kgo.ReadUncommitted(), 0, func(r *kgo.Record) error {
		if r.Value != nil {
			s.requests.take(r)
		}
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
	if err != nil {
		return nil, s.damaged(err)
	}
	for id := range s.writers { // the first release stored none
		decoded.wroteAs(id)
	}
	return decoded, nil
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
