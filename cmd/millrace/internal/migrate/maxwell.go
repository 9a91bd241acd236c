package migrate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/millrace-cdc/millrace/connector"
)

var maxwellHarmless = keys(`
	log_level daemon config replica_server_id gtid_mode master_recovery replay ignore_producer_error producer_ack_timeout
	jdbc_options replication_jdbc_options replication_reconnection_retries schema_* max_schemas recapture_schema ignore_missing_schema
	bootstrapper buffer_memory_usage binlog_event_queue_size row_query_max_length dead_letter_topic secret_key init_position
	metrics_* http_* ha jgroups_config raft_member_id zookeeper_* kafka_version kafka.* output_file
	kinesis_* sqs_* sns_* pubsub_* ddl_pubsub_topic rabbitmq_* redis_* nats_* bigquery_*`)

// Maxwell translates a config.properties. With takeOver, it reads the position
// from Maxwell's table on the server that the file names.
func Maxwell(ctx context.Context, path string, takeOver bool) (Result, error) {
	read, err := readSettings(path)
	if err != nil {
		return Result{}, err
	}
	values := settings{}
	for _, key := range slices.Sorted(maps.Keys(read)) {
		values[strings.ToLower(key)] = read[key]
	}
	if values["host"]+values["user"]+values["producer"]+values["replication_host"] == "" {
		return Result{}, fmt.Errorf("%s has no host, user or producer: give Maxwell's config.properties", path)
	}
	t := newTranslation("Maxwell", values)
	client, _ := t.get("client_id")
	database, _ := t.get("schema_database")
	client, database = cmp.Or(client, "maxwell"), cmp.Or(database, "maxwell")
	t.name(client)
	t.lacks("env_config_prefix", "settings in Maxwell's environment are not read: write them into the file")

	store := t.maxwellSource()
	t.maxwellTables(database)
	t.maxwellColumns()
	if !takeOver {
		t.noPosition()
		if values["init_position"] != "" {
			t.warn("init_position sets only where Maxwell first started. To start there again, put it in source.start.")
		}
	} else if len(t.refusals) == 0 {
		start, err := maxwellStart(ctx, store, database, client)
		if err != nil {
			return Result{}, fmt.Errorf("read Maxwell's position: %w", err)
		}
		t.start(start)
	}
	t.maxwellSink()
	t.maxwellFormat()
	return t.finish(maxwellHarmless)
}

func maxwellStart(ctx context.Context, store connector.SourceConfig, database, client string) (string, error) {
	at, err := connector.MaxwellPosition(ctx, store, database, client)
	if err != nil {
		return "", err
	}
	return cursor(at.File, count(at.Offset), 0, 0)
}

// maxwellSource returns the server that holds Maxwell's own tables, which need not be the one with the binlog.
func (t *translation) maxwellSource() connector.SourceConfig {
	host, _ := t.get("host")
	port, _ := t.get("port")
	user, _ := t.get("user")
	address := joinHostPort(cmp.Or(host, "localhost"), port)
	store := connector.DefaultConfig().Source
	if t.values["replication_host"] == "" {
		t.values["password"] = cmp.Or(t.values["password"], os.Getenv(passwordVariable))
		t.source.set("url", t.serverURL(address, "host", user, "password"), "host, port, user")
		store.TLS.Mode = t.sourceTLS("ssl", "disabled")
	} else {
		host, _ := t.get("replication_host")
		port, _ := t.get("replication_port")
		user, _ := t.get("replication_user", "user")
		t.source.set("url", t.serverURL(joinHostPort(host, port), "replication_host", user, "replication_password", "password"), "replication_host")
		t.sourceTLS("replication_ssl", "disabled")
		store.TLS.Mode = tlsModes[t.word("ssl", "")]
	}
	store.URL = "mysql://" + url.UserPassword(user, t.values["password"]).String() + "@" + address
	return store
}

func (t *translation) maxwellSink() {
	if t.word("producer", "stdout") != "kafka" {
		t.differ("producer", "it is not kafka, so the consumers must move to Kafka")
	}
	t.producer(func(property string) []string { return []string{"kafka." + property} })
	topic := t.maxwellTopic("kafka_topic", "maxwell")
	t.sink.set("topic", topic, "kafka_topic")
	t.sink.set("topic_naming", "maxwell", "")
	switch ddlTopic := t.maxwellTopic("ddl_kafka_topic", topic); {
	case !t.flag("output_ddl", false):
		t.sink.set("ddl", "none", "output_ddl")
	case ddlTopic == topic:
		t.sink.set("ddl", "inline", "output_ddl")
	default:
		t.sink.set("ddl_topic", ddlTopic, "ddl_kafka_topic")
	}

	t.lacks("kafka_partition_hash", "it is neither default nor murmur3", "default", "murmur3")
	if t.word("kafka_partition_hash", "default") == "murmur3" {
		t.sink.set("partitioner", "maxwell-murmur3", "kafka_partition_hash")
	} else {
		t.sink.set("partitioner", "maxwell", "kafka_partition_hash")
	}
	columns, columnsKey := t.get("producer_partition_columns", "kafka_partition_columns")
	fallback, fallbackKey := t.get("producer_partition_by_fallback", "kafka_partition_by_fallback")
	by, key := t.get("producer_partition_by", "kafka_partition_by")
	if !strings.EqualFold(by, "column") {
		t.maxwellPartitionBy("partition_by", by, key)
		return
	}
	if columns == "" {
		t.refuse(key, "it needs producer_partition_columns")
	}
	setList(t.sink, "partition_columns", splitList(columns), columnsKey)
	t.maxwellPartitionBy("partition_fallback", fallback, fallbackKey)
	t.warn(movedRows)
}

func (t *translation) maxwellPartitionBy(path, by, key string) {
	choices := map[string]string{"": "database", "database": "database", "table": "table", "primary_key": "key"}
	if ours := choices[strings.ToLower(by)]; ours != "" {
		t.sink.set(path, ours, key)
	} else {
		t.differ(key, "Millrace keeps each row on one partition, by database, table, primary_key or column")
	}
}

func (t *translation) maxwellTopic(key, otherwise string) string {
	topic, _ := t.get(key)
	if strings.Contains(topic, "%{type}") {
		t.differ(key, "a topic cannot depend on %{type}, which would put a row's changes out of order")
	}
	if strings.Count(topic, "{") != strings.Count(topic, "%{") {
		t.refuse(key, "it is not a valid topic name")
	}
	return strings.NewReplacer("%{type}", "all", "%{database}", "{database}", "%{table}", "{table}").Replace(cmp.Or(topic, otherwise))
}

func (t *translation) maxwellFormat() {
	t.sink.set("format", "maxwell", "")
	t.carryFlag("output_null_zerodates", "null_zero_dates")
	t.carryChoice("kafka_key_format", "maxwell.key_format", "hash", "array")
	t.carryChoice("output_naming_strategy", "maxwell.output_naming_strategy", "none", "underscore_to_camelcase")
	for name := range strings.FieldsSeq(`commit_info xoffset binlog_position gtid_position server_id thread_id
		push_timestamp primary_keys primary_key_columns nulls`) {
		t.carryFlag("output_"+name, "maxwell.output_"+name)
	}
	t.sink.set("maxwell.bootstrap_markers", true, "")
	if t.includeQuery("output_row_query") {
		if length := t.number("row_query_max_length", 0); length > 0 {
			t.sink.set("max_query_length", length, "row_query_max_length")
		}
	}
	t.lacks("output_schema_id", "messages have no schema_id", "false")
	t.lacks("encrypt", "Millrace does not encrypt messages", "none")
	t.lacks("javascript", "Millrace cannot run scripts")
}
