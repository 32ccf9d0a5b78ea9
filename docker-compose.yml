# Kafka and Temporal for development, reachable from this machine only.
#   docker compose up --wait          the two servers; the Temporal UI is at http://localhost:8233
#   docker compose --profile worker up   also a worker, on the muster.config.ts in MUSTER_APP
services:
  kafka:
    image: apache/kafka:4.3.1
    ports:
      - 127.0.0.1:9092:9092
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: 'false'
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, 'kafka:19092', --list]
      interval: 10s
      timeout: 15s
      retries: 12

  temporal:
    image: temporalio/temporal:1.7.0
    command: [server, start-dev, --ip, 0.0.0.0]
    ports:
      - 127.0.0.1:7233:7233
      - 127.0.0.1:8233:8233
    healthcheck:
      test: [CMD, temporal, operator, cluster, health, --address, '127.0.0.1:7233']
      interval: 5s
      timeout: 5s
      retries: 12

  worker:
    profiles: [worker]
    build: .
    init: true
    stop_grace_period: 30s # Longer than worker.stopWithin.
    depends_on:
      kafka: { condition: service_healthy }
      temporal: { condition: service_healthy }
    environment:
      KAFKA_BROKERS: kafka:19092
      TEMPORAL_ADDRESS: temporal:7233
    ports:
      - 127.0.0.1:9464:9464
    volumes:
      - ${MUSTER_APP:-.}:/app/config:ro
