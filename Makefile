# Pinned tools are fetched into .tools; see internal/testbed/tools.
FETCH := go run ./internal/testbed/tools/fetch
# The tag leaves out a gRPC client for Cloud Storage, which tfcache never uses.
TAGS := -tags disable_grpc_modules
# Go records the commit by itself in a plain checkout, but not in a linked worktree.
COMMIT = $(if $(wildcard .git),$(shell git describe --always --dirty --abbrev=40 --exclude '*'))
export CGO_ENABLED := 0

.PHONY: api build check demo test test-as-user compare-series compare-aws compare-release sweep lint vet cross bench reference release

build:
	go build $(TAGS) -ldflags "-X main.commit=$(COMMIT)" -o bin/tfcache ./cmd/tfcache

demo: build
	@$(FETCH) tofu
	@go run ./internal/testbed/demo

# The tests that run no client, server or built tfcache. Go reruns only those that an edit affects.
check:
	go test $(TAGS) -vet=off -short ./...

# The tests run a tfcache that they build themselves, which Go's result cache cannot see.
# Narrow a run like this: make test TESTS='./e2e/run -run Destroy'
TESTS := ./...
# These start tfcache thousands of times, mostly in one unit, which takes too long with the
# race detector. They get it when TESTS names them.
WITHOUT_RACE := $(addprefix ./e2e/,compare fastplan init modules upkeep lock pipeline deploy cli alias compat clients publish rules)
# "make vet" does the vetting.
GO_TEST := go test $(TAGS) -vet=off -count=1 -timeout 60m
TEST_TOOLS := tofu old-tofu terraform terraform-1.14 terraform-1.5 terragrunt minio helm actionlint docker-compose git-lfs postgresql node azurite oidc-provider fake-gcs-server
test:
	@$(FETCH) $(TEST_TOOLS)
ifeq ($(TESTS),./...)
	CGO_ENABLED=1 $(GO_TEST) -race $(filter-out $(shell go list $(WITHOUT_RACE)),$(shell go list ./...))
	$(GO_TEST) $(WITHOUT_RACE)
else
	CGO_ENABLED=1 $(GO_TEST) -race $(TESTS)
endif

test-as-user:
	@$(FETCH) $(TEST_TOOLS)
	TOOLS='$(TEST_TOOLS)' .ci/test-as-user -count=1 -timeout 60m $(TESTS)

# Compares tfcache with the newest patch of every client series in conda-forge. It needs micromamba and jq.
compare-series:
	@$(FETCH) tofu terraform
	.ci/compare-series

# Compares plans with the real AWS provider, against MinIO.
compare-aws:
	@$(FETCH) tofu terraform minio aws-provider
	go test $(TAGS),aws -count=1 -timeout 30m ./e2e/fastplan -run AWSProvider

# Builds the last release from git's history, and checks that its upkeep spares published data.
RELEASE := 69ebab2
compare-release:
	@$(FETCH) tofu terraform minio
	rm -rf bin/release && mkdir -p bin/release && git archive $(RELEASE) | tar -x -C bin/release
	go build -C bin/release -o ../tfcache-$(RELEASE) ./cmd/tfcache && rm -r bin/release
	go test $(TAGS) -count=1 ./e2e/publish -run OnlyCopy -release $(CURDIR)/bin/tfcache-$(RELEASE)

# Makes the disk and the bucket go wrong at every call in turn, in about ten minutes. "make test" runs a sample.
sweep:
	@$(FETCH) tofu old-tofu terraform
	go test $(TAGS) -count=1 -timeout 60m ./e2e/faults/sweep -v -sample 0

lint:
	@$(FETCH) golangci-lint
	.tools/golangci-lint/bin/golangci-lint run ./...

vet:
	go vet $(TAGS),release,aws ./...

api:
	.ci/apidiff

cross:
	GOOS=darwin GOARCH=arm64 go build $(TAGS) -trimpath -o /dev/null ./cmd/tfcache
	GOOS=windows GOARCH=amd64 go build $(TAGS) -trimpath -o /dev/null ./cmd/tfcache

# About an hour. Pick some like this: make bench BENCH='Init|Server'
BENCH := .
bench:
	@$(FETCH) tofu old-tofu terraform terraform-1.14 terraform-1.5 terragrunt aws-provider nginx wrk
	go test $(TAGS) ./bench -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 3h -v

# Builds every package into dist and tries them. It publishes nothing.
release:
	@$(FETCH) goreleaser tofu terraform
	COMMIT=$(COMMIT) .tools/goreleaser/bin/goreleaser release --snapshot --clean --timeout 60m
	go test -tags release -count=1 -timeout 30m ./e2e/release

reference:
	go test ./cmd/tfcache -run Reference -update
