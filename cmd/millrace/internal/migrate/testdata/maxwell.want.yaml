# Imported from Maxwell. A comment after a key names the setting that it comes from.
#
# Before you run it:
#   - No position was imported, so the stream begins at the binlog's end. To lose nothing, stop Maxwell and import
#     with --position.
#   - Where Maxwell changes or loses data, Millrace sends the value that the server has: docs/maxwell.md lists the
#     differences.
#   - Delivery is exactly-once only for consumers with isolation.level=read_committed. Java's default is
#     read_uncommitted, which also sees the messages of aborted transactions.
#
# Set these environment variables:
#   - MYSQL_PASSWORD: the value of password
#
# Not carried over, with no effect on the messages:
#   - kafka.acks, log_level

name: maxwell # must be unique among the streams on these brokers
source:
  url: mysql://maxwell:${MYSQL_PASSWORD}@db1:3306 # host, port, user
  tables: # filter
    - shop.*
    - bill-ing.invoices
  exclude_tables: # filter, schema_database
    - /shop\.old_\d+[^.]*/
    - maxwell.*
  exclude_columns: # exclude_columns
    - '*.*.password'
sinks:
  - type: kafka
    brokers: # kafka.bootstrap.servers
      - kafka1:9092
    compression: snappy # kafka.compression.type
    topic: cdc_{database}_{table} # kafka_topic
    topic_naming: maxwell
    ddl_topic: cdc_ddl # ddl_kafka_topic
    partitioner: maxwell-murmur3 # kafka_partition_hash
    partition_by: key # producer_partition_by
    format: maxwell
    maxwell:
      output_binlog_position: true # output_binlog_position
      output_nulls: false # output_nulls
      bootstrap_markers: true
