# Three replicas behind nginx, on PostgreSQL and MinIO. It has no default secrets: put these in deploy/.env.
#   POSTGRES_PASSWORD=...   MINIO_PASSWORD=...   TOKENS="team-a TOKEN\nteam-b TOKEN"
name: graphlathe-cluster

services:
  nginx:
    image: docker.io/library/nginx:1.28-alpine
    ports: ["127.0.0.1:8080:80"]
    volumes: ["./nginx.conf:/etc/nginx/conf.d/default.conf:ro"]
    restart: unless-stopped
    depends_on:
      graphlathe: {condition: service_healthy, restart: true} # nginx looks the replicas up only as it starts

  graphlathe:
    build: ..
    image: graphlathe
    deploy: {replicas: 3}
    environment:
      GRAPHLATHE_DATABASE: postgresql://graphlathe@postgres/graphlathe
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
      GRAPHLATHE_BLOBS: s3://graphlathe
      GRAPHLATHE_S3_ENDPOINT: http://minio:9000
      AWS_ACCESS_KEY_ID: graphlathe
      AWS_SECRET_ACCESS_KEY: ${MINIO_PASSWORD:?set it in deploy/.env}
      GRAPHLATHE_TOKEN_FILE: /run/secrets/tokens
    secrets: [tokens]
    restart: unless-stopped
    stop_grace_period: 30s
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    depends_on:
      postgres: {condition: service_healthy}
      minio: {condition: service_healthy}

  postgres:
    image: docker.io/library/postgres:15
    environment:
      POSTGRES_USER: graphlathe
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, graphlathe]
      interval: 5s

  minio:
    image: quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z
    entrypoint: [sh, -c, mkdir -p /data/graphlathe && exec minio server /data] # the folder is the bucket
    environment:
      MINIO_ROOT_USER: graphlathe
      MINIO_ROOT_PASSWORD: ${MINIO_PASSWORD:?set it in deploy/.env}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    volumes: ["minio:/data"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 5s

secrets:
  tokens: {environment: TOKENS}

volumes:
  postgres:
  minio:
