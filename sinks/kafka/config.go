package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/internal/routing"
	"github.com/millrace-cdc/millrace/sinks/internal/setting"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/broker"
	"github.com/millrace-cdc/millrace/sinks/kafka/internal/layout"
)

// Config is a sink of type kafka. docs/kafka.md describes each key.
type Config struct {
	sinks.Settings `yaml:",inline"`
	sinks.Encoding `yaml:",inline"`

	Brokers []string  `yaml:"brokers"`
	TLS     sinks.TLS `yaml:"tls"`
	SASL    SASL      `yaml:"sasl"`
	// Topic may use {name}, {shard}, {database} and {table}.
	Topic string `yaml:"topic"`
	// TopicNaming says how database and table names become part of a topic name. With
	// "millrace", different names never collide. "debezium" and "maxwell" replace
	// characters that Kafka forbids with _. "canal" also lowercases the names, and replaces
	// every dot in the topic name with _.
	TopicNaming string `yaml:"topic_naming" enum:"millrace,debezium,canal,maxwell"`
	// TopicRewrites are applied in order.
	TopicRewrites []TopicRewrite `yaml:"topic_rewrites"`
	// DDL says where DDL messages go. With "inline" they go to their tables' topics: to
	// every partition, or to the one that Canal's or Maxwell's partitioner chooses.
	DDL string `yaml:"ddl" enum:"topic,inline,none"`
	// DDLTopic is a template like Topic.
	DDLTopic string `yaml:"ddl_topic"`
	// TransactionTopic receives BEGIN and END if transaction_metadata is on. It may use {name}.
	TransactionTopic string          `yaml:"transaction_topic"`
	Heartbeat        HeartbeatConfig `yaml:"heartbeat"`

	// Partitioner selects the hash function: "canal-no-database" is
	// canal.mq.database.hash=false, and "maxwell-murmur3" is kafka_partition_hash=murmur3.
	Partitioner  string `yaml:"partitioner" enum:"java,canal,canal-no-database,maxwell,maxwell-murmur3"`
	Partitioning `yaml:",inline"`
	Routes       []Route `yaml:"routes"`
	// Operations may list insert, update, delete, snapshot and ddl. Empty means all.
	Operations []string     `yaml:"operations"`
	Outbox     OutboxConfig `yaml:"outbox"`

	// CreateTopics creates missing topics with the next three settings. A count of zero
	// uses the broker's default.
	CreateTopics      bool              `yaml:"create_topics"`
	Partitions        int               `yaml:"partitions"`
	ReplicationFactor int               `yaml:"replication_factor"`
	TopicConfig       map[string]string `yaml:"topic_config"`
	// TopicGroups are tried in order for each topic that is created.
	TopicGroups []TopicGroup `yaml:"topic_groups"`
	// CreateTopicsAtStart creates a table's topic at startup instead of at its first change.
	CreateTopicsAtStart bool `yaml:"create_topics_at_start"`

	MaxRecordSize sinks.Size `yaml:"max_record_size"`
	// MaxRequestSize is for brokers that limit the size of a whole request. Zero means Event Hubs' limit on
	// Event Hubs, and no limit elsewhere.
	MaxRequestSize sinks.Size `yaml:"max_request_size"`
	OnOversize     string     `yaml:"on_oversize" enum:"block,miss,omit-columns"`
	Compression    string     `yaml:"compression" enum:"none,snappy,lz4,zstd,gzip"`
	// Producer is "standard" to use only franz-go's producer. Empty means "pipelined".
	Producer string `yaml:"producer" enum:"pipelined,standard"`

	Delivery string `yaml:"delivery" enum:"exactly-once,at-least-once"`
	// StateTopic and TransactionalID default to names derived from the stream and sink names.
	StateTopic      string `yaml:"state_topic"`
	TransactionalID string `yaml:"transactional_id"`
	// AcceptLostTopics lists topics that were deleted or recreated on purpose.
	AcceptLostTopics []string `yaml:"accept_lost_topics"`

	// Cuts is nil if cuts are off.
	Cuts *CutsConfig `yaml:"cuts" switch:"true"`

	// SendTimeout is how long an attempt may go without progress.
	SendTimeout time.Duration  `yaml:"send_timeout"`
	Fallback    FallbackConfig `yaml:"fallback"`

	// network opens connections. Nil means TCP.
	network broker.Network
}

// FallbackConfig says where batches wait while Kafka is unavailable.
type FallbackConfig struct {
	// Dir defaults to a subdirectory of the sender's state directory.
	Dir string `yaml:"dir"`
	// A MaxSize of zero turns the fallback off.
	MaxSize sinks.Size `yaml:"max_size"`
}

const (
	oversizeBlock = "block"
	oversizeMiss  = "miss"
	oversizeOmit  = "omit-columns"

	pipelinedProducer = "pipelined"
	standardProducer  = "standard"

	exactlyOnce = "exactly-once"
	atLeastOnce = "at-least-once"

	largestRecord = 1000 * sinks.MiB // franz-go limits a request to 1 GiB
	// smallestRequest leaves room for the requests that name a thousand topics.
	smallestRequest = 512 * sinks.KiB
	// eventHubsRequest stays under the 1,046,528 bytes at which Event Hubs closes the connection.
	eventHubsRequest sinks.Size = 1_040_000
)

// NewConfig returns the defaults. Brokers has no default.
func NewConfig() *Config {
	return &Config{
		Settings:      sinks.DefaultSettings("kafka"),
		Encoding:      sinks.DefaultEncoding(),
		Topic:         "{name}.{database}.{table}",
		TopicNaming:   "millrace",
		DDL:           layout.DDLToTopic,
		DDLTopic:      "{name}.ddl",
		Partitioner:   "java",
		Outbox:        defaultOutbox(),
		CreateTopics:  true,
		MaxRecordSize: 64 * sinks.MiB,
		OnOversize:    oversizeBlock,
		Compression:   "snappy",
		Producer:      pipelinedProducer,
		Delivery:      exactlyOnce,
		SendTimeout:   5 * time.Second,
		Fallback:      FallbackConfig{MaxSize: 4 * sinks.GiB},

		TransactionTopic: "{name}.transaction",
		Heartbeat:        HeartbeatConfig{Topic: "{name}.heartbeat"},
	}
}

// Validate implements sinks.Config.
func (c *Config) Validate() error {
	problems := setting.NewProblems[sinks.KeyError]()
	problems.Require("brokers", len(c.seeds()) > 0, "list at least one broker, such as localhost:9092")
	for _, broker := range c.seeds() {
		problems.Check("brokers", checkBroker(broker))
	}
	problems.OneOf("ddl", c.DDL, layout.DDLToTopic, layout.DDLInline, layout.DDLNone)
	problems.OneOf("on_oversize", c.OnOversize, oversizeBlock, oversizeMiss, oversizeOmit)
	problems.Require("on_oversize", c.OnOversize != oversizeOmit || setting.Fold(c.Format) != "avro", "Avro cannot omit a column: use block or miss")
	problems.OneOf("producer", cmp.Or(c.Producer, pipelinedProducer), pipelinedProducer, standardProducer)
	problems.OneOf("delivery", c.Delivery, exactlyOnce, atLeastOnce)
	problems.OneOf("compression", c.Compression, "none", "snappy", "lz4", "zstd", "gzip")
	checkTopicSettings(problems, "", c.Partitions, c.ReplicationFactor, c.TopicConfig)
	c.topicGroups(problems)
	problems.Require("create_topics_at_start", c.CreateTopics || !c.CreateTopicsAtStart, "it needs create_topics: true")
	problems.Require("max_record_size", sinks.KiB <= c.MaxRecordSize && c.MaxRecordSize <= largestRecord,
		"%v is not between 1KiB and %v", c.MaxRecordSize, largestRecord)
	problems.Require("max_request_size", c.MaxRequestSize == 0 || smallestRequest <= c.MaxRequestSize && c.MaxRequestSize <= largestRecord,
		"%v is not between %v and %v", c.MaxRequestSize, smallestRequest, largestRecord)
	problems.Require("send_timeout", c.SendTimeout >= 10*time.Millisecond, "%v is too short: write a duration such as 5s", c.SendTimeout)
	problems.Require("fallback.max_size", c.Fallback.MaxSize >= 0, "it cannot be negative; 0 turns the fallback off")
	if c.StateTopic != "" {
		problems.Check("state_topic", routing.CheckName(c.StateTopic))
	}
	c.validateCuts(problems)

	_, err := c.newLayout("stream", c.StateTopic)
	return errors.Join(problems.Err(), err, c.validateSecurity(), c.Encoding.Validate())
}

// seeds returns Brokers, with comma-separated entries split up.
func (c *Config) seeds() []string {
	return strings.Fields(strings.ReplaceAll(strings.Join(c.Brokers, " "), ",", " "))
}

func (c *Config) maxRequestSize() sinks.Size {
	isEventHubs := func(address string) bool { return strings.Contains(strings.ToLower(address), ".servicebus.") }
	if c.MaxRequestSize == 0 && slices.ContainsFunc(c.seeds(), isEventHubs) {
		return eventHubsRequest
	}
	return c.MaxRequestSize
}

func checkBroker(address string) error {
	if strings.ContainsAny(address, "/@") { // do not quote it: a URL may contain a password
		return errors.New("write each broker as HOST:PORT, with no scheme or user")
	}
	if !strings.Contains(address, ":") {
		return nil
	}
	host, port, err := net.SplitHostPort(address)
	if number, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || host == "" || number == 0 {
		return fmt.Errorf("%.100q is not HOST:PORT", address)
	}
	return nil
}
