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

// TopicGroup overrides the sink's settings for some of the topics that it creates, like
// a topic.creation group in Kafka Connect.
type TopicGroup struct {
	// Include and Exclude are case-sensitive regular expressions that match a whole topic name.
	Include []string `yaml:"include"`
	Exclude []string `yaml:"exclude"`
	// A count of zero uses the sink's value.
	Partitions        int `yaml:"partitions"`
	ReplicationFactor int `yaml:"replication_factor"`
	// TopicConfig replaces the sink's TopicConfig entirely, even if it is empty.
	TopicConfig map[string]string `yaml:"topic_config"`
}

// topicGroups reports its errors to problems.
func (c *Config) topicGroups(problems *setting.Problems) (groups []topics.Group) {
	for i, g := range c.TopicGroups {
		prefix := fmt.Sprintf("topic_groups[%d].", i)
		problems.Require(prefix+"include", len(g.Include) > 0, "list the group's topics, such as include: ['app\\.shop\\..*']")
		checkTopicSettings(problems, prefix, g.Partitions, g.ReplicationFactor, g.TopicConfig)
		groups = append(groups, topics.Group{
			Include: wholeNames(problems, prefix+"include", g.Include), Exclude: wholeNames(problems, prefix+"exclude", g.Exclude),
			Partitions: cmp.Or(g.Partitions, c.Partitions), Replicas: cmp.Or(g.ReplicationFactor, c.ReplicationFactor), Config: g.TopicConfig,
		})
	}
	return groups
}

func wholeNames(problems *setting.Problems, key string, texts []string) (expressions []*regexp.Regexp) {
	for _, text := range texts {
		text = strings.TrimSpace(text)
		_, err := regexp.Compile(text) // compile it alone, or a stray parenthesis could pair with one of ours
		whole, wholeErr := regexp.Compile(`^(?:` + text + `)$`)
		if cmp.Or(err, wholeErr) != nil || text == "" {
			problems.Require(key, false, "%.100q is not a valid regular expression in Go's syntax; write .* to match any characters", text)
			continue
		}
		expressions = append(expressions, whole)
	}
	return expressions
}

func checkTopicSettings(problems *setting.Problems, prefix string, partitions, replicas int, config map[string]string) {
	problems.Require(prefix+"partitions", 0 <= partitions && partitions <= math.MaxInt32, "%d is not a valid partition count", partitions)
	problems.Require(prefix+"replication_factor", 0 <= replicas && replicas <= math.MaxInt16, "%d is not a valid replication factor", replicas)
	if text, set := config[broker.MaxMessageBytes]; set {
		limit, err := strconv.ParseInt(text, 10, 32)
		problems.Require(prefix+"topic_config", err == nil && limit >= int64(sinks.KiB),
			"%s must be a number of bytes, at least 1024, not %.40q", broker.MaxMessageBytes, text)
	}
}
