# Imported from Canal. A comment after a key names the setting that it comes from.
#
# Before you run it:
#   - Canal must have stopped before its position was read, or the changes that it has sent since are repeated. The
#     position is valid only on the same server. Do not alter a captured table until Millrace has started.
#   - An update of a partitioning column outside the key becomes a deletion on the old partition and an insertion on
#     the new.
#   - Where Canal changes or loses data, Millrace sends the value that the server has: docs/canal.md lists the
#     differences.
#   - Delivery is exactly-once only for consumers with isolation.level=read_committed. Java's default is
#     read_uncommitted, which also sees the messages of aborted transactions.
#
# Set these environment variables:
#   - CANAL_TIME_ZONE: the zone of Canal's JVM, such as Asia/Shanghai or UTC, in which it wrote TIMESTAMP values
#   - MYSQL_PASSWORD: the value of canal.instance.dbPassword
#
# Not carried over, with no effect on the messages:
#   - canal.admin.passwd, canal.conf.dir, canal.destinations, canal.file.data.dir, canal.instance.connectionCharset,
#     canal.instance.memory.buffer.size, canal.instance.tsdb.dbPassword, canal.instance.tsdb.dir, canal.port,
#     kafka.acks, rabbitmq.password

name: shop # must be unique among the streams on these brokers
source:
  url: mysql://canal:${MYSQL_PASSWORD}@db1:3306 # canal.instance.master.address
  tables: # canal.instance.filter.regex
    - shop.*
    - /billing\.invoice_\d{1,2}/
  exclude_tables: # canal.instance.filter.black.regex
    - /mysql\.slave_.*/
  exclude_columns: # canal.instance.filter.black.field
    - shop.users.password
    - shop.users.token
  start: mysql-bin.000042:9876 events=1 # where Canal stopped
sinks:
  - type: kafka
    brokers: # canal.mq.servers
      - kafka1:9092
      - kafka2:9092
    compression: lz4 # canal.mq.compressionType
    topic_naming: canal # canal.mq.dynamicTopic
    topic: cdc_rest # canal.mq.topic
    partitioner: canal
    partition_by: fixed
    partition_count: 8 # canal.mq.partitionsNum
    partitions: 8 # of new topics
    routes:
      - tables: # canal.mq.dynamicTopic
          - /shop\.order_.*/
        topic: cdc_orders
        partition_count: 8
      - tables: # canal.mq.dynamicTopic
          - shop.users
        topic: '{database}_{table}'
        partition_count: 8
      - tables: # canal.mq.dynamicTopic
          - billing.*
        topic: '{database}'
        partition_count: 8
      - tables: # canal.mq.partitionHash
          - shop.items
        partition_columns:
          - order_id
          - sku
        partition_fallback: database
      - tables: # canal.mq.partitionHash
          - billing.*
        partition_by: table
      - tables: # canal.mq.partitionHash
          - '*.*'
        partition_by: key
    format: canal-json # canal.mq.flatMessage
    canal:
      time_zone: ${CANAL_TIME_ZONE}
      null_keys: true
      key_change: update
      short_decimals: false # true for Canal 1.1.7 and older
    ddl: inline
