# Set POSTGRES_PASSWORD, SEATRIAL_KEY, SEATRIAL_TOKEN and SEATRIAL_OUTCOME_TOKEN, then: docker compose up
# SEATRIAL_PROJECT is the folder with the service's seatrial.yaml. Its routers write to /flags, which flagd reads.
name: seatrial

x-seatrial: &seatrial
  build: {context: .., dockerfile: deploy/Dockerfile}
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  # Each replica gives outside agents its own address.
  entrypoint: [sh, -c, 'SEATRIAL_AGENT_HOST="$${SEATRIAL_AGENT_HOST:-$$(hostname -i | cut -d " " -f 1)}" exec seatrial "$$@"', --]
  volumes: ["${SEATRIAL_PROJECT:-../examples}:/project:ro", "flags:/flags"]
  depends_on:
    postgres: {condition: service_healthy}
    temporal: {condition: service_healthy}
  environment:
    TEMPORAL_ADDRESS: temporal:7233
    SEATRIAL_PUBLIC_URL: ${SEATRIAL_PUBLIC_URL:-http://localhost:8400}
    SEATRIAL_CLIENT_SECRET: ${SEATRIAL_CLIENT_SECRET:-}
    SEATRIAL_TEMPORAL_UI: http://localhost:8233
    SEATRIAL_DATABASE_URL: postgresql://seatrial@postgres/seatrial
    PGPASSWORD: ${POSTGRES_PASSWORD:?}
    SEATRIAL_KEY: ${SEATRIAL_KEY:?}
    SEATRIAL_TOKEN: ${SEATRIAL_TOKEN:?}
    SEATRIAL_OUTCOME_TOKEN: ${SEATRIAL_OUTCOME_TOKEN:?}

services:
  service:
    <<: *seatrial
    command: [serve, --host, 0.0.0.0]
    ports: ["127.0.0.1:8400:8400"]

  worker:
    <<: *seatrial
    command: [worker, --metrics, "0.0.0.0:8401"]
    deploy: {replicas: 2}

  # The flag file is replaced by a rename, which a mount of the file alone would never show. So mount its folder.
  flagd:
    image: ghcr.io/open-feature/flagd:v0.12.9
    restart: unless-stopped
    command: [start, --sources, '[{"uri": "/flags/flags.json", "provider": "fileinfo"}]']
    depends_on: [service]
    ports: ["127.0.0.1:8013:8013", "127.0.0.1:8016:8016"]
    volumes: ["flags:/flags:ro"]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: seatrial
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, seatrial], interval: 2s, retries: 30}

  # A single-node server. For a cluster of your own, remove it and set TEMPORAL_ADDRESS.
  temporal:
    image: temporalio/temporal:1.7.0
    restart: unless-stopped
    command:
      - server
      - start-dev
      - --ip=0.0.0.0
      - --db-filename=/home/temporal/temporal.db
      - --sqlite-pragma=journal_mode=WAL
    ports: ["127.0.0.1:8233:8233"]
    volumes: [temporal:/home/temporal]
    healthcheck: {test: [CMD, temporal, operator, cluster, health], interval: 2s, retries: 30}

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./monitoring:/etc/prometheus:ro"]
    secrets: [outcome-token]

volumes:
  flags:
  postgres:
  temporal:

secrets:
  outcome-token: {environment: SEATRIAL_OUTCOME_TOKEN}
