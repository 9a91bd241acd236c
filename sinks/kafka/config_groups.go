package kafka

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/internal/setting"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/topics"
)

// TopicGroup creates some topics with other settings than the sink's, as a group
// of Kafka Connect's topic.creation does.
type TopicGroup struct {
	// Include and Exclude hold regular expressions for a topic's whole name. Letter case matters.
	Include []string `yaml:"include"`
	Exclude []string `yaml:"exclude"`
	// Zero leaves a number to the sink.
	Partitions        int `yaml:"partitions"`
	ReplicationFactor int `yaml:"replication_factor"`
	// TopicConfig replaces the sink's as a whole, also if it is empty.
	TopicConfig map[string]string `yaml:"topic_config"`
}

// topicGroups reports its errors to faults.
func (c *Config) topicGroups(faults *setting.Faults) (groups []topics.Group) {
	for i, g := range c.TopicGroups {
		prefix := fmt.Sprintf("topic_groups[%d].", i)
		faults.Require(prefix+"include", len(g.Include) > 0, "list the group's topics, such as include: ['app\\.shop\\..*']")
		checkTopicSettings(faults, prefix, g.Partitions, g.ReplicationFactor, g.TopicConfig)
		groups = append(groups, topics.Group{
			Include: wholeNames(faults, prefix+"include", g.Include), Exclude: wholeNames(faults, prefix+"exclude", g.Exclude),
			Partitions: cmp.Or(g.Partitions, c.Partitions), Replicas: cmp.Or(g.ReplicationFactor, c.ReplicationFactor), Config: g.TopicConfig,
		})
	}
	return groups
}

func wholeNames(faults *setting.Faults, key string, texts []string) (expressions []*regexp.Regexp) {
	for _, text := range texts {
		text = strings.TrimSpace(text)
		_, err := regexp.Compile(text) // alone, or a stray bracket could pair with one of ours
		whole, wholeErr := regexp.Compile(`^(?:` + text + `)$`)
		if cmp.Or(err, wholeErr) != nil || text == "" {
			faults.Require(key, false, "%.100q is not a valid regular expression in Go's syntax; write .* to match any characters", text)
			continue
		}
		expressions = append(expressions, whole)
	}
	return expressions
}

func checkTopicSettings(faults *setting.Faults, prefix string, partitions, replicas int, config map[string]string) {
	faults.Require(prefix+"partitions", 0 <= partitions && partitions <= math.MaxInt32, "%d is not a valid partition count", partitions)
	faults.Require(prefix+"replication_factor", 0 <= replicas && replicas <= math.MaxInt16, "%d is not a valid replication factor", replicas)
	if text, set := config[broker.MaxMessageBytes]; set {
		limit, err := strconv.ParseInt(text, 10, 32)
		faults.Require(prefix+"topic_config", err == nil && limit >= int64(sinks.KiB),
			"%s must be a number of bytes, at least 1024, not %.40q", broker.MaxMessageBytes, text)
	}
}
