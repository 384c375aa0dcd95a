# Pinned tools are fetched into .tools; see internal/testbed/tools.
FETCH := go run ./internal/testbed/tools/fetch
export CGO_ENABLED := 0

.PHONY: build demo test test-as-user lint vet cross bench reference release

build:
	go build -o bin/tfcache ./cmd/tfcache

demo: build
	@$(FETCH) tofu
	@go run ./internal/testbed/demo

# The tests run a tfcache that they build themselves, which Go's result cache cannot see.
# Narrow a run like this: make test TESTS='./e2e/run -run Destroy'
TESTS := ./...
test:
	@$(FETCH) tofu old-tofu terraform terragrunt minio helm actionlint docker-compose
	CGO_ENABLED=1 go test -race -count=1 -timeout 60m $(TESTS)

lint:
	@$(FETCH) golangci-lint
	.tools/golangci-lint/bin/golangci-lint run ./...

vet:
	go vet ./...

cross:
	GOOS=darwin GOARCH=arm64 go build -o /dev/null ./cmd/tfcache
	GOOS=windows GOARCH=amd64 go build -o /dev/null ./cmd/tfcache
