package broker

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// These requests are built with kmsg because kadm's differ in ways that matter here. It
// answers metadata from a cache, fails a whole call if one topic is not authorized, reads
// all of a topic's settings, and gives all topics that it creates at once the same ones.

// The settings of a topic that Configure reads.
const (
	CleanupPolicy   = "cleanup.policy"
	CompactionLag   = "min.compaction.lag.ms"
	MaxMessageBytes = "max.message.bytes"
)

// Compacts reports whether a cleanup.policy includes compaction.
func Compacts(policy string) bool { return strings.Contains(policy, "compact") }

// TopicsPerRequest keeps each request short enough for the watchdog.
const TopicsPerRequest = 100

// Topic is a topic's metadata.
type Topic struct {
	Name string
	// Err, if set, says why the other fields are unknown.
	Err     error
	ID      [16]byte // zero before Kafka 2.8
	Leaders []int32  // by partition
	// Config is nil until Configure is called, and stays nil without permission to read it.
	Config map[string]string
}

// Missing reports whether the topic does not exist.
func (t *Topic) Missing() bool { return errors.Is(t.Err, kerr.UnknownTopicOrPartition) }

// Describe returns an entry for each name. It creates no topic.
func (l *Link) Describe(names ...string) (map[string]*Topic, error) {
	topics := make(map[string]*Topic, len(names))
	for names := range slices.Chunk(names, 10*TopicsPerRequest) {
		request := kmsg.NewPtrMetadataRequest()
		for _, name := range names {
			request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
			topics[name] = &Topic{Name: name, Err: errors.New("the broker did not describe it")}
		}
		response, err := request.RequestWith(l.ctx, l.client)
		if err != nil {
			return nil, fmt.Errorf("fetching topic metadata from Kafka at %v: %w", l.options.Seeds, err)
		}
		for _, answer := range response.Topics {
			if answer.Topic == nil || topics[*answer.Topic] == nil {
				continue
			}
			t := topics[*answer.Topic]
			t.Err, t.ID, t.Leaders = kerr.ErrorForCode(answer.ErrorCode), answer.TopicID, make([]int32, len(answer.Partitions))
			for _, p := range answer.Partitions {
				if 0 <= p.Partition && int(p.Partition) < len(t.Leaders) {
					t.Leaders[p.Partition] = p.Leader
				}
			}
			if t.Err == nil && len(t.Leaders) == 0 {
				t.Err = kerr.LeaderNotAvailable
			}
		}
	}
	return topics, nil
}

// Await runs Describe and Configure for topics that are known to exist, and waits if a
// broker does not know them yet.
func (l *Link) Await(names ...string) (map[string]*Topic, error) {
	for tries := 0; ; tries++ {
		topics, err := l.Describe(names...)
		if err == nil {
			err = l.Configure(slices.Collect(maps.Values(topics))...)
		}
		if !kerr.IsRetriable(err) {
			return topics, err
		}
		if err := l.Pause(tries, err); err != nil {
			return nil, err
		}
	}
}

// Complete is like Await, but reuses the descriptions that the caller already has.
func (l *Link) Complete(described map[string]*Topic, names ...string) (map[string]*Topic, error) {
	topics := make(map[string]*Topic, len(names))
	for _, name := range names {
		if described[name] == nil || described[name].Err != nil {
			return l.Await(names...)
		}
		topics[name] = described[name]
	}
	if err := l.Configure(slices.Collect(maps.Values(topics))...); !kerr.IsRetriable(err) {
		return topics, err
	}
	return l.Await(names...)
}

// Configure reads the settings that decide which records the topics accept.
func (l *Link) Configure(topics ...*Topic) error {
	for topics := range slices.Chunk(topics, TopicsPerRequest) {
		request, byName := kmsg.NewPtrDescribeConfigsRequest(), map[string]*Topic{}
		for _, t := range topics {
			if t.Err != nil {
				return fmt.Errorf("topic %s: %w", t.Name, t.Err)
			}
			byName[t.Name] = t
			request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{
				ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: t.Name, ConfigNames: []string{CleanupPolicy, CompactionLag, MaxMessageBytes},
			})
		}
		response, err := request.RequestWith(l.ctx, l.client)
		if err != nil {
			return fmt.Errorf("reading the settings of topics: %w", err)
		}
		for _, answer := range response.Resources {
			t, err := byName[answer.ResourceName], kerr.ErrorForCode(answer.ErrorCode)
			if t == nil || errors.Is(err, kerr.TopicAuthorizationFailed) {
				continue
			}
			if err != nil {
				return fmt.Errorf("reading the settings of topic %s: %w", t.Name, err)
			}
			t.Config = map[string]string{}
			for _, setting := range answer.Configs {
				if setting.Value != nil {
					t.Config[setting.Name] = *setting.Value
				}
			}
		}
	}
	return nil
}

// TopicSpec is a topic to create.
type TopicSpec struct {
	Name string
	// A count of zero uses the broker's default.
	Partitions, Replicas int
	// Required is always set.
	Required map[string]string
	// Preferred lists the candidate values of each optional setting, best first. If the cluster accepts
	// none of them, its default applies.
	Preferred map[string][]string

	negotiated bool
}

// Create creates topics. It returns the error of each topic that failed, by name.
func (l *Link) Create(specs ...TopicSpec) (map[string]error, error) {
	failures, agreed := map[string]error{}, agreements{}
	for specs := range slices.Chunk(specs, TopicsPerRequest) {
		request := kmsg.NewPtrCreateTopicsRequest()
		for _, spec := range specs {
			request.Topics = append(request.Topics, spec.Request())
		}
		response, err := request.RequestWith(l.ctx, l.client)
		if err != nil {
			return nil, fmt.Errorf("creating topic %s: %w", specs[0].Name, err)
		}
		l.Progress()
		var plainer []TopicSpec
		for _, answer := range response.Topics {
			err := kerr.ErrorForCode(answer.ErrorCode)
			i := slices.IndexFunc(specs, func(spec TopicSpec) bool { return spec.Name == answer.Topic })
			switch {
			case i < 0 || errors.Is(err, kerr.TopicAlreadyExists):
			case err == nil:
				l.options.Log.Info("created a topic", "topic", answer.Topic)
			case len(specs[i].Preferred) > 0 && objectsToSettings(err):
				spec, err := agreed.concede(l, specs[i])
				if err != nil {
					return nil, err
				}
				plainer = append(plainer, spec)
			default:
				failures[answer.Topic] = creationError(&answer)
			}
		}
		more, err := l.Create(plainer...)
		if err != nil {
			return nil, err
		}
		maps.Copy(failures, more)
	}
	return failures, nil
}

// Request returns the topic's part of a request to create it.
func (spec TopicSpec) Request() kmsg.CreateTopicsRequestTopic {
	const brokerDefault = -1
	topic := kmsg.CreateTopicsRequestTopic{
		Topic:             spec.Name,
		NumPartitions:     int32(cmp.Or(spec.Partitions, brokerDefault)),
		ReplicationFactor: int16(cmp.Or(spec.Replicas, brokerDefault)),
	}
	for name, value := range spec.Settings() {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	return topic
}
