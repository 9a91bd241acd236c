package kafka

import (
	"slices"
	"time"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks/internal/routing"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/layout"
)

// HeartbeatConfig makes the sink send periodic messages that show that the stream is
// following the binlog.
type HeartbeatConfig struct {
	// Every is 0 for no heartbeats.
	Every time.Duration `yaml:"every"`
	// Topic may use {name}.
	Topic string `yaml:"topic"`
}

const minHeartbeat = 10 * time.Millisecond

// Extras returns what the sink needs besides rows and DDL.
func (c *Config) Extras() change.Extras {
	extras := c.Encoding.Extras()
	extras.Heartbeat = c.Heartbeat.Every
	return extras
}

// metadata sets the transaction and heartbeat topics in l, and reserves their names.
func (r layoutReader) metadata(c *Config, naming *routing.Naming, l *layout.Layout) {
	r.Require("heartbeat.every", c.Heartbeat.Every == 0 || c.Heartbeat.Every >= minHeartbeat,
		"%v is too short: write a duration such as 10s, or 0 for no heartbeats", c.Heartbeat.Every)
	if c.TransactionMetadata {
		l.TransactionTopic = r.ownTopic("transaction_topic", c.TransactionTopic, naming)
	}
	if c.Heartbeat.Every > 0 {
		l.HeartbeatTopic = r.ownTopic("heartbeat.topic", c.Heartbeat.Topic, naming)
	}
}

func (r layoutReader) ownTopic(key, text string, naming *routing.Naming) string {
	template, err := naming.Parse(text)
	if err != nil {
		r.Check(key, err)
		return ""
	}
	topic := template.Fixed()
	r.Require(key, topic != "", "all tables share this topic, so it may use only the placeholders {name} and {shard}")
	r.requireUnshared(key, topic, naming.Reserved)
	naming.Reserved = append(slices.Clip(naming.Reserved), topic)
	return topic
}

func (r layoutReader) requireUnshared(key, topic string, others []string) {
	shared := topic != "" && slices.ContainsFunc(others, func(other string) bool { return routing.Collide(topic, other) })
	r.Require(key, !shared, "this sink already uses %s for something else: choose another topic", topic)
}
