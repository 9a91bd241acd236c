package statetopic

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
)

const (
	recordLimit = 8 << 20
	// markerRetention must exceed the time that reading the whole topic takes.
	markerRetention = 10 * time.Minute
)

// ErrUnusable means that the state topic is damaged or misconfigured.
var ErrUnusable = errors.New("cannot be used")

// ErrMissing means that an administrator must create the state topic.
var ErrMissing = errors.New("does not exist and create_topics is off")

// Topic is a sink's state topic.
type Topic struct {
	Name string
	// Create allows creating the topic. Zero replicas uses the broker's default.
	Create   bool
	Replicas int
}

// Open returns nil if the topic does not exist and is not to be created.
func (t Topic) Open(l *broker.Link, create bool) (*Log, error) {
	topics, err := l.Describe(t.Name)
	if err != nil {
		return nil, err
	}
	if topics[t.Name].Missing() {
		if !create {
			return nil, nil
		}
		if failures, err := l.Create(t.Spec()); err != nil || len(failures) > 0 {
			return nil, errors.Join(err, failures[t.Name])
		}
	}
	if topics, err = l.Complete(topics, t.Name); err != nil {
		return nil, err
	}
	l.Progress()
	topic := topics[t.Name]
	switch policy, known := topic.Config[broker.CleanupPolicy]; {
	case !known:
		return nil, fmt.Errorf("cannot tell whether state topic %s is compacted: allow DescribeConfigs on it", topic.Name)
	case policy != "compact":
		return nil, sinks.Fatal(fmt.Errorf("state topic %s %w: it has %s=%s, so Kafka would delete checkpoints: set it to compact only",
			topic.Name, ErrUnusable, broker.CleanupPolicy, policy))
	case len(topic.Leaders) != 1:
		return nil, sinks.Fatal(fmt.Errorf("state topic %s %w: it has %d partitions, but must have one", topic.Name, ErrUnusable, len(topic.Leaders)))
	}
	return &Log{topic: t, link: l, described: topic, partition: l.Log(topic, 0), values: map[string][]byte{}, requests: requests{}, writers: map[int64]bool{}}, nil
}

// Missing is the error for a topic that does not exist and may not be created.
func (t Topic) Missing() error {
	return broker.Hold(fmt.Errorf("state topic %s %w: create it with one partition and %s=compact",
		t.Name, ErrMissing, broker.CleanupPolicy))
}

// Spec returns the topic as it is created.
func (t Topic) Spec() broker.TopicSpec {
	return broker.TopicSpec{
		Name: t.Name, Partitions: 1, Replicas: t.Replicas,
		Required: map[string]string{broker.CleanupPolicy: "compact"},
		Preferred: map[string][]string{
			"unclean.leader.election.enable": {"false"},
			// Every start reads the topic, and the active segment is never compacted. The second
			// choice is the minimum that Confluent Cloud allows.
			"segment.bytes": {strconv.Itoa(16 << 20), strconv.Itoa(50 << 20)},
			// Compaction keeps each commit's marker, 80 bytes, for this long. The default of one
			// day would keep over a gigabyte for a busy stream.
			"delete.retention.ms":  {strconv.FormatInt(markerRetention.Milliseconds(), 10)},
			broker.MaxMessageBytes: broker.MessageLimits(recordLimit),
		},
	}
}

// Read returns the committed state without disturbing a process that runs the
// stream. The Log is nil, and the State empty, if the topic does not exist.
func (t Topic) Read(l *broker.Link) (*Log, *State, error) {
	log, err := t.Open(l, false)
	if err != nil || log == nil {
		return nil, newState(), err
	}
	if err := log.CatchUp(l.Options().MarkerPatience()); err != nil {
		return nil, nil, err
	}
	state, err := log.Decode()
	return log, state, err
}
