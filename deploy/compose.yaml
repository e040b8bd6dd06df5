# A drift, steering, the alarm and a promotion, on simulated payments. See docs/deployment.md.
#   docker compose -f deploy/compose.yaml up --build
#   docker compose -f deploy/compose.yaml down --volumes
name: grounded-decision

x-grounded-decision: &grounded-decision
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  volumes:
    - data:/data

services:
  kafka:
    # 4.3.1 can leave a transaction open for good when a broker restarts (KAFKA-20734).
    image: apache/kafka:4.2.1
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,STACK://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,STACK://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,STACK:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 30s
      timeout: 20s
      start_period: 90s

  # Params from a healthy past, and half an hour of traffic that drifts after 90 s.
  learn:
    <<: *grounded-decision
    entrypoint: [sh, -ec]
    command:
      - |
        grounded-decision simulate --cases 5000 --seed 0 -o past.parquet
        grounded-decision learn past.parquet --max-risk 0.05 -o params.json
        grounded-decision simulate --cases 90000 --seed 1 --drift-at 0.05 -o traffic.parquet

  worker:
    <<: *grounded-decision
    # The worker's identity is its host name and port.
    hostname: worker
    # A budget period of minutes, to suit the story. The default is 30d.
    command: run --params params.json --outcome-window 20s --budget-period 5m --host 0.0.0.0
    # Here, so that `docker compose exec worker grounded-decision status` needs no options.
    environment:
      GROUNDED_DECISION_BROKER: kafka:19092
    ports: ["127.0.0.1:6066:6066"]
    restart: on-failure
    stop_grace_period: 40s
    depends_on:
      kafka: {condition: service_healthy}
      learn: {condition: service_completed_successfully}
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - from http.client import HTTPConnection as C; c = C('127.0.0.1', 6066); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)
      interval: 5s
      start_period: 90s

  traffic:
    <<: *grounded-decision
    command: feed traffic.parquet --broker kafka:19092 --rate 50 --outcome-delay 5s
    depends_on:
      worker: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./prometheus/alerts.yaml:/etc/prometheus/alerts.yaml:ro

  grafana:
    image: grafana/grafana:12.2.0
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    environment:
      # Anyone who reaches the port may look, and nobody can log in.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/grounded-decision.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"

volumes:
  data:
