# MySQL, Kafka, Millrace and a little traffic, for trying Millrace out:
#
#   docker compose up --attach messages    # prints each message in Kafka
#   docker compose down --volumes
#
# The status page is at http://127.0.0.1:9464. HTTP_PORT, MYSQL_PORT and KAFKA_PORT change the ports.
# Not for production: root has no password. Ports are published on loopback only.

x-millrace: &millrace
  build:
    context: .
    dockerfile: integration/deploy/Dockerfile
    args: [GOPROXY]
  environment:
    MYSQL_PASSWORD: millrace
  restart: on-failure

services:
  mysql:
    image: mysql:8.4.2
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
    image: apache/kafka:4.4.0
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
      # Kafka opens this port once it serves requests. Its own tools would start a JVM for each check.
      test: nc -w 1 127.0.0.1 19092 </dev/null
      interval: 2s
      retries: 90

  millrace:
    <<: *millrace
    command: [run, -c, /etc/millrace/millrace.yaml]
    ports:
      - 127.0.0.1:${HTTP_PORT:-9464}:9464
    volumes:
      - ./integration/deploy/millrace.yaml:/etc/millrace/millrace.yaml:ro
      - millrace:/var/lib/millrace
    healthcheck:
      test: [CMD, millrace, status]
      interval: 2s
      start_period: 3m
    depends_on:
      mysql: {condition: service_healthy}
      kafka: {condition: service_healthy}

  messages:
    <<: *millrace
    command: [tail, -c, /etc/millrace/millrace.yaml, --lines, all, --follow]
    volumes:
      - ./integration/deploy/millrace.yaml:/etc/millrace/millrace.yaml:ro
    depends_on:
      millrace: {condition: service_healthy}

  traffic:
    image: mysql:8.4.2
    entrypoint: [sh, -c, 'while sleep 2; do mysql --host=mysql shop </traffic.sql; done']
    init: true
    volumes:
      - ./integration/deploy/traffic.sql:/traffic.sql:ro
    depends_on:
      millrace: {condition: service_healthy}

volumes:
  mysql:
  kafka:
  millrace:
