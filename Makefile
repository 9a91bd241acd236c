# docs/testing.md explains these commands and the variables that they take.

# These programs of the tests are modules of their own, which ./... does not reach.
TOOL_MODULES := integration/cmd/browser integration/cmd/containers
DOCKER_COMPOSE ?= $(if $(shell command -v docker-compose),docker-compose,docker compose)
STACK := go run ./integration/cmd/stack

.PHONY: build dist test test-unit test-integration test-all test-old-kafka test-standard-producer test-peers chaos fuzz bench lint apidiff stack stack-down

# There is no profile-guided optimisation: it saves under 3%, and compiles every dependency a second time.
build:
	CGO_ENABLED=0 go build -trimpath -o millrace ./cmd/millrace

dist: VERSION ?= $(shell git describe --tags --always --dirty)
dist: SOURCE_DATE_EPOCH ?= $(or $(shell git log -1 --format=%ct),0)
dist: PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
dist:
	go run ./integration/deploy/dist -version '$(VERSION)' -epoch $(SOURCE_DATE_EPOCH) -platforms '$(PLATFORMS)'

PACKAGES ?= ./cmd/... ./connector/... ./pipeline/... ./sinks/... ./integration/...
RACE ?= -race

# Downloading first is silent, so that the first line is the one that says where servers come from.
test:
	@go mod download
	@$(STACK) with $(MAKE) --no-print-directory --keep-going test-unit test-integration

test-unit: UNIT = $(filter-out ./integration%,$(PACKAGES))
test-unit:
	$(if $(UNIT),go test $(RACE) -timeout 60m $(UNIT),@:)

# Without RACE_ALL, only tests that call harness.DetectRaces pay for the race detector.
# Two packages take the whole time, and the others take turns beside them.
test-integration: INTEGRATION = $(filter ./integration%,$(PACKAGES))
test-integration:
	$(if $(INTEGRATION),go test $(if $(RACE_ALL),$(RACE)) -p 3 -timeout 120m $(INTEGRATION),@:)

test-all: export RACE_ALL := 1
test-all:
	MILLRACE_TEST_VERSIONS=all $(MAKE) test
	$(MAKE) test-old-kafka test-standard-producer

# The kind of source makes no difference to a broker, so one is enough.
test-old-kafka:
	for kafka in 3.9 2.8; do \
		MILLRACE_TEST_KAFKA=$$kafka MILLRACE_TEST_VERSIONS=8.4 $(MAKE) test PACKAGES=./integration/... || exit; \
	done

test-standard-producer:
	for kafka in 4.4 3.9 2.8; do \
		MILLRACE_TEST_PRODUCER=standard MILLRACE_TEST_KAFKA=$$kafka MILLRACE_TEST_VERSIONS=8.4 $(MAKE) test PACKAGES=./integration/... || exit; \
	done

# Most peers are JVMs, so packages take turns.
test-peers:
	go test -tags peers -count 1 -p 1 -timeout 60m ./integration/peers/...

# A SEED of 0 draws one, which the log shows. FAULTS is a regular expression for their names.
chaos: SEED ?= 0
chaos: DURATION ?= 5m
chaos:
	go test ./integration/faults -run '^TestChaos$$' -v -count 1 -timeout 0 \
		-chaos.seed $(SEED) -chaos.duration $(DURATION) -chaos.faults '$(FAULTS)'

# go test fuzzes one target at a time. FUZZ is a regular expression for their names.
fuzz: FUZZTIME ?= 10s
fuzz:
	@grep -ro --include='*_test.go' '^func Fuzz[[:alnum:]_]*' . | sort | grep -E ':func .*($(or $(FUZZ),.))' | \
	while IFS=': ' read -r file _ name; do \
		echo "$$name"; go test -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) "$${file%/*}" || exit; \
	done

# BENCH takes flags, which BENCH=-h lists.
bench:
	go run ./integration/bench $(BENCH)

# golangci-lint's cache stores absolute paths. Shared between checkouts, it reports
# findings for files of another checkout and ignores their nolint comments.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/.cache/golangci-lint
lint:
	@unformatted=$$(gofmt -l .) && test -z "$$unformatted" || { echo "gofmt -w" $$unformatted; exit 1; }
	go vet ./...
	golangci-lint run ./...
	golangci-lint run --build-tags peers ./integration/peers/...
	for module in $(TOOL_MODULES); do (cd $$module && golangci-lint run ./...) || exit; done
	$(DOCKER_COMPOSE) config --quiet

# apidiff fails if a package that RELEASE exported has changed incompatibly.
apidiff: RELEASE ?= c920c03
apidiff:
	integration/apidiff.sh $(RELEASE)

stack:
	@$(STACK) up

stack-down:
	@$(STACK) down
