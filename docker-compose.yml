# The whole stack on one machine, reachable from that machine only. See docs/compose.md.

x-adbandit: &adbandit
  build: .
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  restart: unless-stopped
  environment:
    ADBANDIT_KAFKA: kafka:19092
    ADBANDIT_REDIS: redis://redis:6379
  depends_on:
    setup: {condition: service_completed_successfully}

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 5
  start_period: 60s

# Docker may pass a machine's HTTP_PROXY on to its containers, and a health check must not go through it.
x-is-ready: &is_ready |
  import http.client, sys
  connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
  connection.request("GET", "/ready")
  sys.exit(connection.getresponse().status != 200)

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    ports: ["127.0.0.1:${KAFKA_PORT:-9092}:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    # Any KAFKA_ setting replaces all of the image's defaults, so this list is complete.
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_LISTENERS: STACK://:19092,HOST://:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: STACK://kafka:19092,HOST://127.0.0.1:${KAFKA_PORT:-9092}
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: STACK:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 4
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: 4
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      <<: *health
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      # Each check starts a JVM.
      interval: 20s
      timeout: 20s

  redis:
    image: redis:8.2.2-alpine
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --maxmemory, 512mb, --maxmemory-policy, noeviction]
    ports: ["127.0.0.1:${REDIS_PORT:-6379}:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      <<: *health
      test: [CMD-SHELL, "redis-cli ping | grep PONG"]

  setup:
    <<: *adbandit
    command: [apply, /etc/adbandit/experiments.toml]
    restart: "no"
    volumes: ["./compose:/etc/adbandit:ro"]
    depends_on:
      kafka: {condition: service_healthy}
      redis: {condition: service_healthy}

  optimizer:
    <<: *adbandit
    command: [optimize, --metrics-host, 0.0.0.0, --metrics-port, "9464"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, *is_ready, "9464"]

  serve:
    <<: *adbandit
    # No token, because the port is published on loopback only. Prometheus calls it by the name "serve".
    command: [serve, --host, 0.0.0.0, --port, "8000", --no-auth, --allow-host, serve]
    ports: ["127.0.0.1:${SERVE_PORT:-8000}:8000"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, *is_ready, "8000"]

  producer:
    <<: *adbandit
    command: [produce, --generate, --experiment, demo, --rate, "50"]
    depends_on:
      optimizer: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes: ["./monitoring/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    image: grafana/grafana:12.2.0
    restart: unless-stopped
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    volumes:
      - ./monitoring/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./monitoring/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./monitoring/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      # No account exists, so there is no password to guess.
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/results.json
      # Escapes a double quote in an experiment's name before it enters a query.
      GF_FEATURE_TOGGLES_ENABLE: prometheusSpecialCharsInLabelValues
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    # Grafana fills the experiment picker when a page loads, so it opens last.
    depends_on:
      prometheus: {condition: service_healthy}
      optimizer: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:3000/api/health"]

volumes:
  kafka:
  redis:
  prometheus:
  grafana:
