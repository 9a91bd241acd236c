package kafka

import (
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/internal/outbox"
	"github.com/millrace-cdc/millrace/sinks/internal/setting"
)

// Route gives some tables another topic, key or partitioning than the sink's.
//
// Topic, Key, Partitioning and PartitionCount are looked up apart: for each, the
// first route that matches the table and sets it decides.
type Route struct {
	// Tables holds database.table globs or /regular expressions/.
	Tables []string `yaml:"tables"`
	// Topic is a template like the sink's.
	Topic string `yaml:"topic"`
	// Key names the columns that stand in for the primary key.
	Key []string `yaml:"key"`
	// UniqueKeys vouches that no other table or shard on the topic has the same keys. That
	// allows tombstones and compaction without key_include, and leaves __shard out of keys.
	UniqueKeys bool `yaml:"unique_keys"`

	Partitioning `yaml:",inline"`
}

// Partitioning says what a row's partition depends on.
type Partitioning struct {
	// PartitionBy defaults to "columns" with PartitionColumns and to "fixed" with a
	// Partition above 0. Otherwise a sink's is "key", or "database" under Maxwell's
	// partitioners. For Canal's and Maxwell's, "key" is $pk$ and primary_key.
	PartitionBy      string   `yaml:"partition_by" enum:"key,columns,table,database,fixed"`
	PartitionColumns []string `yaml:"partition_columns"`
	// PartitionFallback lets a table lack PartitionColumns, and serves one that has
	// none of them. Under Maxwell's partitioners it also serves a row in which all are
	// NULL or empty, as producer_partition_by_fallback does. With it, letter case
	// matters wherever it does to Canal and Maxwell.
	PartitionFallback string `yaml:"partition_fallback" enum:"key,table,database"`
	// Partition is the one that "fixed" means.
	Partition int `yaml:"partition"`
	// PartitionCount keeps hashed rows to so many of a topic's partitions, as
	// canal.mq.partitionsNum does. Zero uses all.
	PartitionCount int `yaml:"partition_count"`
}

// TopicRewrite renames the topics of rows, DDL and outbox events, as Kafka
// Connect's RegexRouter does.
type TopicRewrite struct {
	// From is a regular expression for the whole name. Letter case matters.
	From string `yaml:"from"`
	// To is the new name, in which {1} is the first group and {0} the whole.
	To string `yaml:"to"`

	// The rest makes it Debezium's ByLogicalTableRouter, under debezium-json and avro.

	// KeyField names a member that is added to the keys of each renamed topic. It holds
	// the topic's former name, which KeyFrom and KeyTo may rewrite as From and To would.
	KeyField string `yaml:"key_field"`
	KeyFrom  string `yaml:"key_from"`
	KeyTo    string `yaml:"key_to"`
	// RenameSchemas says which schemas are named after the new topic. Empty means "none".
	RenameSchemas string `yaml:"rename_schemas" enum:"none,key,all"`
}

// NewDecoder is that of sinks.Encoding, told of the members that TopicRewrites add to keys.
func (c *Config) NewDecoder() (*sinks.Decoder, error) {
	decoder, err := c.Encoding.NewDecoder()
	if err != nil {
		return nil, err
	}
	for _, rewrite := range c.TopicRewrites {
		if field := strings.TrimSpace(rewrite.KeyField); field != "" {
			decoder.IgnoreKeyField(field)
		}
	}
	l, err := c.newLayout("stream", c.StateTopic) // keys do not depend on the stream's name
	if err != nil {
		return nil, err
	}
	decoder.KeyOf = func(table *change.Table) []int {
		if plan, err := l.Router.Plan(table); err == nil {
			return plan.Table.Key
		}
		return table.Key
	}
	return decoder, nil
}

// OutboxConfig turns the rows inserted into some tables into events, as
// Debezium's EventRouter does. Routes do not apply to them. Under debezium-json
// and avro their columns read as Debezium's do; other formats do not apply.
type OutboxConfig struct {
	// Tables holds patterns. With none there is no outbox.
	Tables []string `yaml:"tables"`
	// Topic may also use {route}, the value of RouteColumn.
	Topic         string `yaml:"topic"`
	RouteColumn   string `yaml:"route_column"`
	KeyColumn     string `yaml:"key_column"`
	PayloadColumn string `yaml:"payload_column"`
	// TimestampColumn is a DATETIME, read as UTC, or a TIMESTAMP that gives each
	// record its time. Without it, that is the time of sending.
	TimestampColumn string `yaml:"timestamp_column"`
	// Headers lists columns, each as COLUMN or COLUMN:NAME.
	Headers []string `yaml:"headers"`
	// Envelope lists columns likewise. With any, the value is a JSON object of
	// "payload" and them.
	Envelope []string `yaml:"envelope"`
	// KeyEncoding and PayloadEncoding are "plain" for the column's own text or bytes,
	// as with StringConverter, or "json" for a JSON value, as with JsonConverter
	// without schemas. "expanded" is "json", but a payload that is a JSON object
	// is not quoted.
	KeyEncoding     string `yaml:"key_encoding" enum:"plain,json"`
	PayloadEncoding string `yaml:"payload_encoding" enum:"plain,json,expanded"`
	// TombstoneOnEmpty sends a null value for a payload that is NULL or blank text.
	TombstoneOnEmpty bool `yaml:"tombstone_on_empty"`
}

func defaultOutbox() OutboxConfig {
	return OutboxConfig{
		Topic: "outbox.event.{route}", RouteColumn: "aggregatetype", KeyColumn: "aggregateid", PayloadColumn: "payload",
		Headers: []string{"id"}, KeyEncoding: "plain", PayloadEncoding: "plain",
	}
}

var (
	keyEncodings     = map[string]outbox.Encoding{"plain": outbox.Plain, "json": outbox.JSON}
	payloadEncodings = map[string]outbox.Encoding{"plain": outbox.Plain, "json": outbox.JSON, "expanded": outbox.Expanded}
)

// options returns all but the topic and the placements.
func (c *OutboxConfig) options(faults *setting.Faults) outbox.Options {
	return outbox.Options{
		RouteColumn: c.RouteColumn, KeyColumn: strings.TrimSpace(c.KeyColumn), PayloadColumn: c.PayloadColumn,
		TimestampColumn:  strings.TrimSpace(c.TimestampColumn),
		KeyEncoding:      setting.Choose(faults, "outbox.key_encoding", c.KeyEncoding, keyEncodings),
		PayloadEncoding:  setting.Choose(faults, "outbox.payload_encoding", c.PayloadEncoding, payloadEncodings),
		TombstoneOnEmpty: c.TombstoneOnEmpty,
	}
}
