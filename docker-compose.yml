# A server on MinIO, reachable from this machine only.
#
#   docker compose up --build --wait
#   docker compose exec -T tfcache cat /tmp/tfcache.pem > tfcache.pem
#   docker compose exec -T tfcache tfcache config --server https://localhost:8443 > tfcache.tfrc
#   SSL_CERT_FILE=$PWD/tfcache.pem TF_CLI_CONFIG_FILE=$PWD/tfcache.tfrc tofu init
#
# Before you publish the port any wider, put --token-file or --oidc-issuer in
# place of --allow-anonymous, and set MINIO_ROOT_PASSWORD.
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
      - --allow-anonymous
      - --storage=s3://tfcache/cache
      - --s3-endpoint=http://minio:9000
      - --cache-dir=/var/cache/tfcache
      - --max-size=20GB
      - --tls-name=tfcache
      - --export-cert=/tmp/tfcache.pem
      - --ready-file=/tmp/ready
      - --drain-timeout=1m
    environment:
      AWS_ACCESS_KEY_ID: *minio-user
      AWS_SECRET_ACCESS_KEY: *minio-password
    ports:
      - 127.0.0.1:8443:8443
    volumes:
      - cache:/var/cache/tfcache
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
