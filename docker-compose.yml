# MySQL, Kafka, Millrace and a little traffic, for trying Millrace out:
#
#   docker compose up
#   kcat -C -b 127.0.0.1:9092 -t shop.shop.orders -X isolation.level=read_committed
#
# Not for production: root has no password. Ports are published on loopback only.

services:
  mysql:
    image: mysql:8.4
    command:
      - --gtid-mode=ON
      - --enforce-gtid-consistency=ON
      - --max-allowed-packet=256M
      - --max-connections=500
    environment:
      MYSQL_ALLOW_EMPTY_PASSWORD: "yes"
    ports:
      - 127.0.0.1:${MYSQL_PORT:-3306}:3306
    volumes:
      - ./integration/deploy/shop.sql:/docker-entrypoint-initdb.d/shop.sql:ro
      - mysql:/var/lib/mysql
    healthcheck:
      # Over TCP, because the server that runs shop.sql listens on its socket only.
      test: [CMD, mysqladmin, --host=127.0.0.1, ping]
      interval: 2s
      retries: 90

  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LISTENERS: HOST://:9092,NETWORK://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:${KAFKA_PORT:-9092},NETWORK://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,NETWORK:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: NETWORK
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    ports:
      - 127.0.0.1:${KAFKA_PORT:-9092}:9092
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 5s
      timeout: 20s
      retries: 30

  millrace:
    build:
      context: .
      dockerfile: integration/deploy/Dockerfile
    command: [run, -c, /etc/millrace/millrace.yaml]
    environment:
      MYSQL_PASSWORD: millrace
    volumes:
      - ./integration/deploy/millrace.yaml:/etc/millrace/millrace.yaml:ro
      - millrace:/var/lib/millrace
    depends_on:
      mysql: {condition: service_healthy}
      kafka: {condition: service_healthy}
    restart: on-failure

  traffic:
    image: mysql:8.4
    entrypoint: [sh, -c, 'while sleep 2; do mysql --host=mysql shop </traffic.sql; done']
    init: true
    volumes:
      - ./integration/deploy/traffic.sql:/traffic.sql:ro
    depends_on: [millrace]

volumes:
  mysql:
  kafka:
  millrace:
