# A server on MinIO, reachable from this machine only.
#
#   docker compose up --build --wait
#   docker compose exec -T tfcache cat /tmp/tfcache.pem > tfcache.pem
#   docker compose exec -T tfcache tfcache config --server https://localhost:8443 > tfcache.tfrc
#   SSL_CERT_FILE=$PWD/tfcache.pem TF_CLI_CONFIG_FILE=$PWD/tfcache.tfrc tofu init
#
# Tokens, sign-in, rules and an upstream are set in deploy/compose/server.hcl. Before you
# open the port any wider, make callers need a token there, and set MINIO_ROOT_PASSWORD.
#
# The volume "minio" has the only copy of what is published, and "down --volumes" deletes it.
#
# For Google Cloud or Azure, set their variables below, and leave MinIO out:
#   TFCACHE_STORAGE=gs://bucket/prefix docker compose up --build --wait --no-deps tfcache
name: tfcache

x-minio-user: &minio-user ${MINIO_ROOT_USER:-tfcache}
x-minio-password: &minio-password ${MINIO_ROOT_PASSWORD:-tfcache-local-only}
# MinIO has left Docker Hub, and no longer updates this copy. MINIO_IMAGE may name
# a maintained fork, if that has sh and mc.
x-minio-image: &minio-image ${MINIO_IMAGE:-quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z}

services:
  tfcache:
    build:
      context: .
      dockerfile: deploy/Dockerfile
    command:
      - serve
      - --listen=0.0.0.0:8443
      - --config=/etc/tfcache/server.hcl
      - --storage=${TFCACHE_STORAGE:-s3://tfcache/cache}
      - --cache-dir=/var/cache/tfcache
      - --max-size=20GB
      - --tls-name=tfcache
      - --export-cert=/tmp/tfcache.pem
      - --ready-file=/tmp/ready
      - --drain-timeout=1m
    environment:
      AWS_ACCESS_KEY_ID: *minio-user
      AWS_SECRET_ACCESS_KEY: *minio-password
      AWS_ENDPOINT_URL_S3: http://minio:9000
      # Google's key file goes in deploy/compose.
      GOOGLE_APPLICATION_CREDENTIALS: /etc/tfcache/google-key.json
      # These are passed on if they are set.
      AZURE_STORAGE_ACCOUNT:
      AZURE_STORAGE_KEY:
      AZURE_STORAGE_SAS_TOKEN:
      AZURE_STORAGE_CONNECTION_STRING:
    ports:
      - 127.0.0.1:8443:8443
    volumes:
      - cache:/var/cache/tfcache
      - ./deploy/compose:/etc/tfcache:ro
    tmpfs:
      - /tmp
    read_only: true
    cap_drop: [ALL]
    healthcheck:
      test: [CMD, tfcache, wait, --timeout=2s, "https://localhost:8443"]
      interval: 5s
    stop_grace_period: 90s
    restart: unless-stopped
    depends_on:
      bucket:
        condition: service_completed_successfully

  minio:
    image: *minio-image
    command: [server, /data]
    environment:
      MINIO_ROOT_USER: *minio-user
      MINIO_ROOT_PASSWORD: *minio-password
    volumes:
      - minio:/data
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 2s
      retries: 30
    restart: unless-stopped

  # tfcache does not make buckets.
  bucket:
    image: *minio-image
    entrypoint:
      - sh
      - -ec
      - |
        mc alias set store http://minio:9000 "$$MINIO_ROOT_USER" "$$MINIO_ROOT_PASSWORD"
        mc mb --ignore-existing store/tfcache
    environment:
      MINIO_ROOT_USER: *minio-user
      MINIO_ROOT_PASSWORD: *minio-password
    depends_on:
      minio:
        condition: service_healthy

volumes:
  cache:
  minio:
