package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// topicsPerRequest keeps each request short enough for the watchdog.
const topicsPerRequest = 100

// topicInfo is what the cluster says about a topic.
type topicInfo struct {
	name string
	// err says why the rest is unknown.
	err     error
	id      [16]byte // zero before Kafka 2.8
	leaders []int32  // by partition
	// config is nil until configure is called, and if we may not read it.
	config map[string]string
}

func (t *topicInfo) missing() bool { return errors.Is(t.err, kerr.UnknownTopicOrPartition) }

// describe returns an entry for each name. It creates no topic.
func (l *link) describe(names ...string) (map[string]*topicInfo, error) {
	topics := make(map[string]*topicInfo, len(names))
	for names := range slices.Chunk(names, 10*topicsPerRequest) {
		request := kmsg.NewPtrMetadataRequest()
		for _, name := range names {
			request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
			topics[name] = &topicInfo{name: name, err: errors.New("the broker did not describe it")}
		}
		response, err := request.RequestWith(l.ctx, l.client)
		if err != nil {
			return nil, fmt.Errorf("asking Kafka at %v for its topics: %w", l.seeds(), err)
		}
		for _, answer := range response.Topics {
			if answer.Topic == nil || topics[*answer.Topic] == nil {
				continue
			}
			t := topics[*answer.Topic]
			t.err, t.id, t.leaders = kerr.ErrorForCode(answer.ErrorCode), answer.TopicID, make([]int32, len(answer.Partitions))
			for _, p := range answer.Partitions {
				if 0 <= p.Partition && int(p.Partition) < len(t.leaders) {
					t.leaders[p.Partition] = p.Leader
				}
			}
			if t.err == nil && len(t.leaders) == 0 {
				t.err = kerr.LeaderNotAvailable
			}
		}
	}
	return topics, nil
}

// await describes and configures topics that exist, though a broker may not have
// heard of them yet.
func (l *link) await(names ...string) (map[string]*topicInfo, error) {
	for tries := 0; ; tries++ {
		topics, err := l.describe(names...)
		if err == nil {
			err = l.configure(slices.Collect(maps.Values(topics))...)
		}
		if !kerr.IsRetriable(err) {
			return topics, err
		}
		if err := l.pause(tries, err); err != nil {
			return nil, err
		}
	}
}

// configure reads the settings that decide which records the topics take.
func (l *link) configure(topics ...*topicInfo) error {
	for topics := range slices.Chunk(topics, topicsPerRequest) {
		request, byName := kmsg.NewPtrDescribeConfigsRequest(), map[string]*topicInfo{}
		for _, t := range topics {
			if t.err != nil {
				return fmt.Errorf("topic %s: %w", t.name, t.err)
			}
			byName[t.name] = t
			request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{
				ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: t.name, ConfigNames: []string{cleanupPolicy, maxMessageBytes},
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
				return fmt.Errorf("reading the settings of topic %s: %w", t.name, err)
			}
			t.config = map[string]string{}
			for _, setting := range answer.Configs {
				if setting.Value != nil {
					t.config[setting.Name] = *setting.Value
				}
			}
		}
	}
	return nil
}

// topicSpec is a topic to create.
type topicSpec struct {
	name       string
	partitions int
	// required is always set. preferred is dropped if the cluster objects.
	required, preferred map[string]string
}

// create returns, by name, why topics could not be created.
func (l *link) create(specs ...topicSpec) (map[string]error, error) {
	failures := map[string]error{}
	for specs := range slices.Chunk(specs, topicsPerRequest) {
		request := kmsg.NewPtrCreateTopicsRequest()
		for _, spec := range specs {
			request.Topics = append(request.Topics, l.createRequest(spec))
		}
		response, err := request.RequestWith(l.ctx, l.client)
		if err != nil {
			return nil, fmt.Errorf("creating topic %s: %w", specs[0].name, err)
		}
		l.progress(0)
		var plainer []topicSpec
		for _, answer := range response.Topics {
			err := kerr.ErrorForCode(answer.ErrorCode)
			i := slices.IndexFunc(specs, func(spec topicSpec) bool { return spec.name == answer.Topic })
			switch {
			case i < 0 || errors.Is(err, kerr.TopicAlreadyExists):
			case err == nil:
				l.env.Log.Info("created a topic", "topic", answer.Topic)
			case specs[i].preferred != nil && (errors.Is(err, kerr.PolicyViolation) || errors.Is(err, kerr.InvalidConfig)):
				plainer = append(plainer, topicSpec{answer.Topic, specs[i].partitions, specs[i].required, nil})
			case answer.ErrorMessage != nil:
				failures[answer.Topic] = fmt.Errorf("creating topic %s: %w (%s)", answer.Topic, err, *answer.ErrorMessage)
			default:
				failures[answer.Topic] = fmt.Errorf("creating topic %s: %w", answer.Topic, err)
			}
		}
		more, err := l.create(plainer...)
		if err != nil {
			return nil, err
		}
		maps.Copy(failures, more)
	}
	return failures, nil
}

func (s *sink) createRequest(spec topicSpec) kmsg.CreateTopicsRequestTopic {
	const brokerDefault = -1
	topic := kmsg.CreateTopicsRequestTopic{
		Topic:             spec.name,
		NumPartitions:     int32(cmp.Or(spec.partitions, brokerDefault)),
		ReplicationFactor: int16(cmp.Or(s.ReplicationFactor, brokerDefault)),
	}
	config := map[string]string{}
	maps.Copy(config, spec.preferred)
	maps.Copy(config, spec.required)
	for name, value := range config {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	return topic
}

// partition names one partition of a topic.
type partition struct {
	topic  string
	number int32
}

// A bound is one end of a partition.
type bound int

const (
	logStart      bound = iota
	lastStable          // where read_committed consumers stop
	highWatermark       // where the others do
)

// offsetsAt returns one end of those partitions whose leaders answer.
func (l *link) offsetsAt(end bound, topics ...*topicInfo) map[partition]int64 {
	const latest, earliest = -1, -2
	offsets := map[partition]int64{}
	for topics := range slices.Chunk(topics, 10*topicsPerRequest) {
		request, timestamp := kmsg.NewPtrListOffsetsRequest(), int64(latest)
		switch end {
		case logStart:
			timestamp = earliest
		case lastStable:
			request.IsolationLevel = readCommitted
		}
		for _, t := range topics {
			topic := kmsg.ListOffsetsRequestTopic{Topic: t.name}
			for number, leader := range t.leaders {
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
						offsets[partition{topic.Topic, p.Partition}] = p.Offset
					}
				}
			}
		}
	}
	return offsets
}

// kafkaDefaultLimit is max.message.bytes on a broker that nobody has tuned.
const kafkaDefaultLimit = 1048588

// messageLimit returns a topic's max.message.bytes. Where that cannot be read, it
// takes the word of topic_config.
func (s *sink) messageLimit(t *topicInfo) int {
	limit, err := strconv.Atoi(cmp.Or(t.config[maxMessageBytes], s.TopicConfig[maxMessageBytes]))
	if err != nil {
		return kafkaDefaultLimit
	}
	return limit
}
