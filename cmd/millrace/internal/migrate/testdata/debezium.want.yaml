# Imported from Debezium. A comment after a key names the setting that it comes from.
#
# Before you run it:
#   - Millrace cannot read Java key stores. If the server has a private CA, put its certificate in
#     source.tls.ca_file. Put any client certificate in source.tls.cert_file and key_file. All are PEM files. With
#     ca_file, mode verify-ca skips the host name check.
#   - Debezium must have stopped before its position was read, or the changes that it has sent since are repeated.
#     The position is valid only on the same server. Do not alter a captured table until Millrace has started.
#   - Millrace cannot read Java key stores. If the brokers have a private CA, put its certificate in the sink's
#     tls.ca_file. Put any client certificate in tls.cert_file and tls.key_file. All are PEM files.
#   - If the router sends several tables to one compacted topic, they need a route with unique_keys.
#   - Where Debezium changes or loses data, Millrace sends the value that the server has: docs/debezium.md lists the
#     differences.
#   - Delivery is exactly-once only for consumers with isolation.level=read_committed. Java's default is
#     read_uncommitted, which also sees the messages of aborted transactions.
#
# Set these environment variables:
#   - DATABASE_HOSTNAME: as in database.hostname
#   - DB_USER: as in database.user
#   - KAFKA_PASSWORD: the password for the brokers
#   - MYSQL_PASSWORD: the value of database.password
#
# Not carried over, with no effect on the messages:
#   - database.server.id, schema.history.internal.kafka.topic, tasks.max

name: shop-connector # must be unique among the streams on these brokers
source:
  url: mysql://${DB_USER}:${MYSQL_PASSWORD}@${DATABASE_HOSTNAME}:3306 # database.hostname, .port, .user
  tls:
    mode: no-verify # database.ssl.mode
  tables: # table.include.list
    - shop.orders
    - /(?:shop|billing)\.audit_\d+/
  exclude_tables:
    - mysql.*
    - sys.*
  exclude_columns: # column.exclude.list
    - shop.orders.card
  start: binlog.000003:800 events=2 rows=1 # where Debezium stopped
sinks:
  - type: kafka
    brokers: # worker.bootstrap.servers
      - kafka1:9093
    tls:
      mode: verify # worker.producer.security.protocol
    sasl:
      mechanism: scram-sha-512 # worker.producer.sasl.mechanism
      username: connect # worker.producer.sasl.jaas.config
      password: ${KAFKA_PASSWORD}
    topic: app.{database}.{table} # topic.prefix
    topic_naming: debezium
    ddl_topic: app # include.schema.changes
    partitions: 6 # topic.creation.default.partitions
    operations: # skipped.operations
      - insert
      - update
      - snapshot
      - ddl
    routes: # message.key.columns
      - tables:
          - shop.orders
        key:
          - region
          - id
    debezium:
      topic_prefix: app # topic.prefix
      flatten: true # transforms.unwrap.type
      flatten_deletes: rewrite # delete.handling.mode, drop.tombstones
      add_fields: # transforms.unwrap.add.fields
        - op
        - source.ts_ms
      key_schema: true # worker.key.converter.schemas.enable
      value_schema: false # value.converter.schemas.enable
      decimal_mode: string # decimal.handling.mode
    topic_rewrites: # transforms
      - from: ^app\.([^.]+)\.(.*)$$
        to: '{1}_{2}'
    format: debezium-json # value.converter
