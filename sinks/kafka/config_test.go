package kafka

import (
	"errors"
	"testing"

	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/layout"
)

func validConfig() *Config {
	c := NewConfig()
	c.Brokers = []string{"one:9092, two", "[::1]:9092"}
	return c
}

func TestValidate(t *testing.T) {
	must(t, validConfig().Validate())
	compact := map[string]string{broker.CleanupPolicy: "compact"}
	for _, c := range []struct {
		key  string
		edit func(*Config)
	}{
		{"brokers", func(c *Config) { c.Brokers = []string{" "} }},
		{"brokers", func(c *Config) { c.Brokers = []string{"kafka://one:9092"} }},
		{"brokers", func(c *Config) { c.Brokers = []string{"one:99999"} }},
		{"topic", func(c *Config) { c.Topic = "{db}.{table}" }},
		{"ddl", func(c *Config) { c.DDL = "both" }},
		{"ddl", func(c *Config) { c.DDL, c.TopicConfig = layout.DDLInline, compact }},
		{"partitions", func(c *Config) { c.Partitions = -1 }},
		{"replication_factor", func(c *Config) { c.ReplicationFactor = 1 << 15 }},
		{"max_record_size", func(c *Config) { c.MaxRecordSize = sinks.GiB }},
		{"send_timeout", func(c *Config) { c.SendTimeout = 5 }},
		{"state_topic", func(c *Config) { c.StateTopic = "my state" }},
		{"tombstones", func(c *Config) { c.Topic, c.Tombstones = "all", true }},
		{"tombstones", func(c *Config) { c.Topic, c.Tombstones, c.KeyInclude = "{table}", true, []string{"table"} }},
		{"topic_config", func(c *Config) { c.Topic, c.TopicConfig = "{database}", compact }},
		{"topic_config", func(c *Config) { c.TopicConfig = map[string]string{broker.MaxMessageBytes: "8MB"} }},
		{"topic", func(c *Config) { c.Topic = "{route}" }},
		{"ddl_topic", func(c *Config) { c.DDLTopic = "my ddl" }},
		{"ddl", func(c *Config) { c.DDLTopic, c.TopicConfig = "ddl.{database}", compact }},
		{"topic_rewrites[0]", func(c *Config) { c.TopicRewrites = []TopicRewrite{{From: "(?!a)", To: "b"}} }},
		{"topic_rewrites[0]", func(c *Config) { c.TopicRewrites = []TopicRewrite{{From: "(a)", To: "$1"}} }},
		{"topic_rewrites[0]", func(c *Config) { c.TopicRewrites = []TopicRewrite{{From: "(a)", To: "{2}"}} }},
		{"partitioner", func(c *Config) { c.Partitioner = "random" }},
		{"partition_columns", func(c *Config) { c.PartitionBy = "columns" }},
		{"partition", func(c *Config) { c.PartitionBy, c.Partition = "table", 1 }},
		{"operations", func(c *Config) { c.Operations = []string{"upsert"} }},
		{"routes[0]", func(c *Config) { c.Routes = []Route{{Topic: "all"}} }},
		{"routes[0]", func(c *Config) { c.Routes = []Route{{Tables: patterns("a.b")}} }},
		{"routes[0].tables", func(c *Config) { c.Routes = []Route{{Tables: patterns("orders"), Topic: "all"}} }},
		{"routes[0].key", func(c *Config) { c.Routes = []Route{{Tables: patterns("a.b"), Key: []string{"id", "ID"}}} }},
		{"outbox.headers", func(c *Config) { c.Outbox.Headers = []string{"id:"} }},
		{"on_oversize", func(c *Config) { c.OnOversize, c.Format = oversizeOmit, "avro" }},
		{"outbox.envelope", func(c *Config) { c.Outbox.Envelope = []string{"type:payload"} }},
		{"format", func(c *Config) { c.Format = "xml" }},
	} {
		config := validConfig()
		c.edit(config)
		if fault, ok := errors.AsType[*sinks.KeyError](config.Validate()); !ok || fault.Key != c.key {
			t.Errorf("got %v, want a fault in %s", fault, c.key)
		}
	}
}

func TestStateNeedsATopicOfItsOwn(t *testing.T) {
	c := validConfig()
	c.Topic, c.StateTopic = "{name}.all", "s_all"
	_, err := c.NewSender(sinks.Env{Stream: "s"})
	expectError(t, err, "state_topic")
}
