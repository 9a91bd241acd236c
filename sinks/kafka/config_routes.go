package kafka

import (
	"strings"

	"github.com/millrace-cdc/millrace/pipeline/change"
	"github.com/millrace-cdc/millrace/sinks"
	"github.com/millrace-cdc/millrace/sinks/internal/outbox"
	"github.com/millrace-cdc/millrace/sinks/internal/setting"
)

// Route overrides the sink's topic, key or partitioning for some tables.
//
// Topic, Key, Partitioning and PartitionCount are resolved independently. Each comes
// from the first route that matches the table and sets it.
type Route struct {
	// Tables holds database.table globs or /regular expressions/.
	Tables []string `yaml:"tables"`
	// Topic is a template like the sink's.
	Topic string `yaml:"topic"`
	// Key names the columns to use instead of the primary key.
	Key []string `yaml:"key"`
	// UniqueKeys asserts that no other table or shard on the topic has the same keys. That
	// allows tombstones and compaction without key_include, and omits __shard from keys.
	UniqueKeys bool `yaml:"unique_keys"`

	Partitioning `yaml:",inline"`
}

// Partitioning says what a row's partition depends on.
type Partitioning struct {
	// PartitionBy defaults to "columns" if PartitionColumns is set, and to "fixed" if
	// Partition is above 0. Otherwise a sink defaults to "key", or to "database" with
	// Maxwell's partitioners. "key" corresponds to Canal's $pk$ and Maxwell's primary_key.
	PartitionBy      string   `yaml:"partition_by" enum:"key,columns,table,database,fixed"`
	PartitionColumns []string `yaml:"partition_columns"`
	// PartitionFallback allows a table to lack PartitionColumns, and applies to tables that
	// have none of them. With Maxwell's partitioners it also applies to rows in which all
	// of them are NULL or empty, like producer_partition_by_fallback. If it is set, column
	// names are case-sensitive wherever they are in Canal and Maxwell.
	PartitionFallback string `yaml:"partition_fallback" enum:"key,table,database"`
	// Partition is the partition number for "fixed".
	Partition int `yaml:"partition"`
	// PartitionCount limits hashed rows to this many of a topic's partitions, like
	// canal.mq.partitionsNum. Zero uses all partitions.
	PartitionCount int `yaml:"partition_count"`
}

// TopicRewrite renames the topics of rows, DDL and outbox events, as Kafka
// Connect's RegexRouter does.
type TopicRewrite struct {
	// From is a case-sensitive regular expression that matches the whole name.
	From string `yaml:"from"`
	// To is the new name, in which {1} is the first group and {0} the whole match.
	To string `yaml:"to"`

	// The remaining fields implement Debezium's ByLogicalTableRouter, for debezium-json and avro.

	// KeyField names a field that is added to the keys of each renamed topic. Its value is
	// the topic's original name, which KeyFrom and KeyTo can rewrite in the same way as
	// From and To.
	KeyField string `yaml:"key_field"`
	KeyFrom  string `yaml:"key_from"`
	KeyTo    string `yaml:"key_to"`
	// RenameSchemas says which schemas are named after the new topic. Empty means "none".
	RenameSchemas string `yaml:"rename_schemas" enum:"none,key,all"`
}

// NewDecoder is like that of sinks.Encoding, but knows the fields that TopicRewrites add to keys.
//
// Deprecated: Exported only for Millrace's own packages.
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

// OutboxConfig turns the rows inserted into some tables into events, as Debezium's
// EventRouter does. Routes do not apply to them. With debezium-json and avro, column
// values are converted as in Debezium. Other formats have no effect on events.
type OutboxConfig struct {
	// Tables holds table patterns. If it is empty, there is no outbox.
	Tables []string `yaml:"tables"`
	// Topic may also use {route}, the value of RouteColumn.
	Topic         string `yaml:"topic"`
	RouteColumn   string `yaml:"route_column"`
	KeyColumn     string `yaml:"key_column"`
	PayloadColumn string `yaml:"payload_column"`
	// TimestampColumn is a DATETIME (read as UTC) or TIMESTAMP column that supplies the
	// record timestamp. The default is the time of sending.
	TimestampColumn string `yaml:"timestamp_column"`
	// Headers lists columns, each as COLUMN or COLUMN:NAME.
	Headers []string `yaml:"headers"`
	// Envelope lists columns in the same form. If it is not empty, the value is a JSON
	// object with "payload" and these columns.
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

// options returns the outbox options, except the topic and the placements.
func (c *OutboxConfig) options(problems *setting.Problems) outbox.Options {
	return outbox.Options{
		RouteColumn: c.RouteColumn, KeyColumn: strings.TrimSpace(c.KeyColumn), PayloadColumn: c.PayloadColumn,
		TimestampColumn:  strings.TrimSpace(c.TimestampColumn),
		KeyEncoding:      setting.Choose(problems, "outbox.key_encoding", c.KeyEncoding, keyEncodings),
		PayloadEncoding:  setting.Choose(problems, "outbox.payload_encoding", c.PayloadEncoding, payloadEncodings),
		TombstoneOnEmpty: c.TombstoneOnEmpty,
	}
}
