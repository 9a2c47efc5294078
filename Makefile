VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
BUILD    = CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=$(VERSION)"
LINTER   = bin/golangci-lint-v2.15.0

.PHONY: build run test lint bench clean

build: ## bin/dispatcher
	$(BUILD) -o bin/dispatcher ./cmd/dispatcher

run: build ## serve with config.yaml
	bin/dispatcher serve

test: ## everything that needs only Go
	go test -race -parallel 16 ./...

lint: $(LINTER)
	go build ./...
	go vet ./...
	$(LINTER) run

$(LINTER):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
	mv bin/golangci-lint $@

bench: build ## every figure of docs/performance.md
	go run ./testing/bench -binary bin/dispatcher

clean:
	rm -rf bin dist
