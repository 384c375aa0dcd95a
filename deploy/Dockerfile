# From the top of the checkout: docker build -f deploy/Dockerfile -t tfcache .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS
ARG TARGETARCH
ARG VERSION=dev
# Only a linked worktree needs this: the context has a checkout's refs, and a source archive has its commit in it.
ARG COMMIT
RUN COMMIT=${COMMIT:-$(mkdir .git/objects && git rev-parse HEAD)}; \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -tags disable_grpc_modules -trimpath -buildvcs=false -ldflags "-s -w -X main.release=$VERSION -X main.commit=$COMMIT" -o /tfcache ./cmd/tfcache
RUN go run ./internal/notices > /THIRD-PARTY-NOTICES.txt

FROM alpine:3.22
# git fetches modules and a --config that lives in a repository; tini reaps what git leaves.
RUN apk add --no-cache ca-certificates git tini \
    && adduser -D -u 65532 tfcache \
    && install -d -o 65532 -g 65532 -m 0700 /var/cache/tfcache
COPY --from=build /tfcache /usr/local/bin/tfcache
COPY --from=build /THIRD-PARTY-NOTICES.txt /usr/share/doc/tfcache/
ENV TFCACHE_CACHE_DIR=/var/cache/tfcache
USER 65532:65532
EXPOSE 8443
ENTRYPOINT ["tini", "--", "tfcache"]
# This refuses to start until it is given tokens, OIDC or --allow-anonymous.
CMD ["serve", "--listen", "0.0.0.0:8443"]
