apiVersion: kafka.strimzi.io/v1beta2
kind: KafkaConnector
metadata:
  name: shop
  labels:
    strimzi.io/cluster: connect
spec:
  class: io.debezium.connector.mysql.MySqlConnector
  tasksMax: 1
  config:
    database.hostname: mysql
    database.port: 3306
    database.user: ${secrets:cdc/mysql:username}
    database.password: hunter2
    topic.prefix: "app"
    database.include.list: shop
    key.converter: org.apache.kafka.connect.json.JsonConverter
    value.converter: org.apache.kafka.connect.json.JsonConverter
    value.converter.schemas.enable: false
    schema.history.internal.kafka.bootstrap.servers: kafka:9092
