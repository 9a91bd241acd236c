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
	// TopicNaming says how a table's names go into a topic's. Under "millrace" no two
	// come out alike. "debezium" and "maxwell" put _ for what Kafka forbids. "canal"
	// also lowers their case, and puts _ for every dot of the whole name.
	TopicNaming string `yaml:"topic_naming" enum:"millrace,debezium,canal,maxwell"`
	// TopicRewrites apply one after the other.
	TopicRewrites []TopicRewrite `yaml:"topic_rewrites"`
	// DDL that is "inline" goes to its tables' topics: to every partition, or under
	// Canal's and Maxwell's partitioners to the one that they choose.
	DDL string `yaml:"ddl" enum:"topic,inline,none"`
	// DDLTopic is a template like Topic.
	DDLTopic string `yaml:"ddl_topic"`
	// TransactionTopic takes BEGIN and END under transaction_metadata. It may use {name}.
	TransactionTopic string          `yaml:"transaction_topic"`
	Heartbeat        HeartbeatConfig `yaml:"heartbeat"`

	// Partitioner is the hash: "canal-no-database" is canal.mq.database.hash=false,
	// and "maxwell-murmur3" is kafka_partition_hash=murmur3.
	Partitioner  string `yaml:"partitioner" enum:"java,canal,canal-no-database,maxwell,maxwell-murmur3"`
	Partitioning `yaml:",inline"`
	Routes       []Route `yaml:"routes"`
	// Operations may hold insert, update, delete, snapshot and ddl. None means all.
	Operations []string     `yaml:"operations"`
	Outbox     OutboxConfig `yaml:"outbox"`

	// CreateTopics makes the topics that are missing, with the next three
	// settings. Zero leaves a number to the broker.
	CreateTopics      bool              `yaml:"create_topics"`
	Partitions        int               `yaml:"partitions"`
	ReplicationFactor int               `yaml:"replication_factor"`
	TopicConfig       map[string]string `yaml:"topic_config"`
	// TopicGroups are tried in order for each topic that is created.
	TopicGroups []TopicGroup `yaml:"topic_groups"`
	// CreateTopicsAtStart does not wait for a table's first change to make its topic.
	CreateTopicsAtStart bool `yaml:"create_topics_at_start"`

	MaxRecordSize sinks.Size `yaml:"max_record_size"`
	// MaxRequestSize is for brokers that limit a whole request. Zero means Event Hubs' limit there, and else none.
	MaxRequestSize sinks.Size `yaml:"max_request_size"`
	OnOversize     string     `yaml:"on_oversize" enum:"block,miss,omit-columns"`
	Compression    string     `yaml:"compression" enum:"none,snappy,lz4,zstd,gzip"`
	// Producer is "standard" to leave all writing to franz-go's producer. Empty means "pipelined".
	Producer string `yaml:"producer" enum:"pipelined,standard"`

	Delivery string `yaml:"delivery" enum:"exactly-once,at-least-once"`
	// StateTopic and TransactionalID default to names made of the stream's and the sink's.
	StateTopic      string `yaml:"state_topic"`
	TransactionalID string `yaml:"transactional_id"`
	// AcceptLostTopics lists topics that were deleted or recreated on purpose.
	AcceptLostTopics []string `yaml:"accept_lost_topics"`

	// Cuts is nil for none.
	Cuts *CutsConfig `yaml:"cuts" switch:"true"`

	// SendTimeout is how long an attempt may go without progress.
	SendTimeout time.Duration  `yaml:"send_timeout"`
	Fallback    FallbackConfig `yaml:"fallback"`

	// network makes connections. Nil stands for TCP.
	network broker.Network
}

// FallbackConfig says where batches wait while Kafka is away.
type FallbackConfig struct {
	// Dir defaults to a folder in the sender's state folder.
	Dir string `yaml:"dir"`
	// MaxSize turns the fallback off if it is zero.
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

	largestRecord = 1000 * sinks.MiB // the client's requests end at 1 GiB
	// smallestRequest leaves room for the requests that name a thousand topics.
	smallestRequest = 512 * sinks.KiB
	// eventHubsRequest stays under the 1,046,528 bytes at which Event Hubs closes the connection.
	eventHubsRequest sinks.Size = 1_040_000
)

// NewConfig returns the defaults. Brokers has none.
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
	faults := setting.NewFaults[sinks.KeyError]()
	faults.Require("brokers", len(c.seeds()) > 0, "list at least one broker, such as localhost:9092")
	for _, broker := range c.seeds() {
		faults.Check("brokers", checkBroker(broker))
	}
	faults.OneOf("ddl", c.DDL, layout.DDLToTopic, layout.DDLInline, layout.DDLNone)
	faults.OneOf("on_oversize", c.OnOversize, oversizeBlock, oversizeMiss, oversizeOmit)
	faults.Require("on_oversize", c.OnOversize != oversizeOmit || setting.Fold(c.Format) != "avro", "Avro cannot omit a column: use block or miss")
	faults.OneOf("producer", cmp.Or(c.Producer, pipelinedProducer), pipelinedProducer, standardProducer)
	faults.OneOf("delivery", c.Delivery, exactlyOnce, atLeastOnce)
	faults.OneOf("compression", c.Compression, "none", "snappy", "lz4", "zstd", "gzip")
	checkTopicSettings(faults, "", c.Partitions, c.ReplicationFactor, c.TopicConfig)
	c.topicGroups(faults)
	faults.Require("create_topics_at_start", c.CreateTopics || !c.CreateTopicsAtStart, "it needs create_topics: true")
	faults.Require("max_record_size", sinks.KiB <= c.MaxRecordSize && c.MaxRecordSize <= largestRecord,
		"%v is not between 1KiB and %v", c.MaxRecordSize, largestRecord)
	faults.Require("max_request_size", c.MaxRequestSize == 0 || smallestRequest <= c.MaxRequestSize && c.MaxRequestSize <= largestRecord,
		"%v is not between %v and %v", c.MaxRequestSize, smallestRequest, largestRecord)
	faults.Require("send_timeout", c.SendTimeout >= 10*time.Millisecond, "%v is too short: write a duration such as 5s", c.SendTimeout)
	faults.Require("fallback.max_size", c.Fallback.MaxSize >= 0, "it cannot be negative; 0 turns the fallback off")
	if c.StateTopic != "" {
		faults.Check("state_topic", routing.CheckName(c.StateTopic))
	}
	c.validateCuts(faults)

	_, err := c.newLayout("stream", c.StateTopic)
	return errors.Join(faults.Err(), err, c.validateSecurity(), c.Encoding.Validate())
}

// seeds returns Brokers, whose entries may themselves be lists with commas.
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
	if strings.ContainsAny(address, "/@") { // not repeated, as a URL may hold a password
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
