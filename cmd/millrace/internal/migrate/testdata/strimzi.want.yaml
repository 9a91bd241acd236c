# Imported from Debezium. A comment after a key names the setting that it comes from.
#
# Before you run it:
#   - Debezium used TLS if the server offered it. Millrace does only if source.tls.mode is set.
#   - No position was imported, so the stream takes a new snapshot of all tables. To resume where Debezium stopped,
#     import with --position.
#   - The brokers are those of the schema history. If the topics are elsewhere, give the worker's properties with
#     --worker.
#   - Where Debezium changes or loses data, Millrace sends the value that the server has: docs/debezium.md lists the
#     differences.
#   - Delivery is exactly-once only for consumers with isolation.level=read_committed. Java's default is
#     read_uncommitted, which also sees the messages of aborted transactions.
#
# Set these environment variables:
#   - DATABASE_USER: as in database.user
#   - MYSQL_PASSWORD: the value of database.password

name: shop # must be unique among the streams on these brokers
source:
  url: mysql://${DATABASE_USER}:${MYSQL_PASSWORD}@mysql:3306 # database.hostname, .port, .user
  tables: # database.include.list
    - shop.*
  start: snapshot # snapshot.mode
sinks:
  - type: kafka
    brokers: # schema.history.internal.kafka.bootstrap.servers
      - kafka:9092
    topic: app.{database}.{table} # topic.prefix
    topic_naming: debezium
    ddl_topic: app # include.schema.changes
    debezium:
      topic_prefix: app # topic.prefix
      key_schema: true # key.converter.schemas.enable
      value_schema: false # value.converter.schemas.enable
    format: debezium-json # value.converter
