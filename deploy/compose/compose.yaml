# Kafka, a worker, Prometheus with the rules, Alertmanager, and Grafana with the dashboards.
# Every port is on loopback. docs/deploy.md says how to start it.
name: jitterscope

x-jitterscope: &jitterscope
  build: ../..
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  depends_on:
    kafka: {condition: service_healthy}

services:
  kafka:
    image: apache/kafka:4.1.0
    restart: unless-stopped
    ports: [127.0.0.1:9092:9092]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: HOST://:9092,CONTROLLER://localhost:9093,STACK://:9094
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,STACK://kafka:9094
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTROLLER:PLAINTEXT,STACK:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: [kafka:/var/lib/kafka/data]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, kafka:9094]
      interval: 15s
      retries: 10

  jitterscope:
    <<: *jitterscope
    command: [serve, --kafka=kafka:9094, --listen=:9470, --data-dir=/tmp/state, --insecure]
    environment:
      JITTERSCOPE_PUBLIC_URL: ${JITTERSCOPE_PUBLIC_URL:-http://127.0.0.1:9470}
    volumes: [/var/tmp]  # for its copy of the history, which /tmp would hold in memory
    ports: [127.0.0.1:9470:9470]

  agent:
    <<: *jitterscope
    profiles: [gpu]
    # pid: host  # lets it count each GPU's processes, which the cause `contention` needs
    command: [agent, --kafka=kafka:9094, --listen=:9471, --ring-dir=/rings, "--host=${NODE:-localhost}"]
    volumes:
      - {type: bind, source: /dev/shm/jitterscope, target: /rings, bind: {create_host_path: false}}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu, utility]}]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: [127.0.0.1:9090:9090]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../../helm/rules:/etc/prometheus/rules:ro
      - prometheus:/prometheus

  alertmanager:
    image: prom/alertmanager:v0.28.1
    restart: unless-stopped
    ports: [127.0.0.1:9093:9093]
    volumes:
      - ./alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - ./slack:/etc/alertmanager/slack:ro

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: [127.0.0.1:3000:3000]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/cluster.json
    volumes:
      - ./grafana-datasources.yml:/etc/grafana/provisioning/datasources/jitterscope.yml:ro
      - ./grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/jitterscope.yml:ro
      - ../../helm/dashboards:/dashboards:ro

volumes:
  kafka:
  prometheus:
