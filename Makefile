# One set of build flags everywhere, so that the modules and their tests share Go's build cache.
export CGO_ENABLED := 0

SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := help

BIN := $(CURDIR)/bin
CONTROLLER_GEN ?= $(BIN)/controller-gen

VERSION ?= $(shell sed -n 's/^var version = "\(.*\)"$$/\1/p' internal/entry/cli/version.go)
COMMIT := $(shell [ -e .git ] && git describe --always --dirty --abbrev=12 --exclude='*' 2>/dev/null)
# Debugging information is a quarter of a binary, and slows its linking. Stack traces and profiles do not need it.
STRIP := -s -w
STAMP := -X slipway.dev/slipway/internal/entry/cli.version=$(VERSION) -X slipway.dev/slipway/internal/entry/cli.commit=$(COMMIT)

include $(wildcard mk/*.mk)

.PHONY: help build generate generate-api lint test demo

help: ## List these targets
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | sort | awk -F ':.*## ' '{printf "  %-18s %s\n", $$1, $$2}'

build: ## Build bin/slipway, a static binary
	go build -ldflags '$(STRIP) $(STAMP)' -o bin/slipway .

demo: ## Make a cluster on the sandbox, and leave both running
	@echo "Building Slipway and its sandbox: 3 to 5 minutes on 2 cores the first time, seconds after that."
	@$(MAKE) --no-print-directory --silent build sandbox
	@examples/demo/run.sh

# test/e2e takes longest, so it starts first.
test: build sandbox ## Run the Go tests on a private sandbox
	@hack/with-sandbox.sh sh -c 'go test -count=1 -timeout 40m -parallel 3 ./test/e2e ./... && go -C examples/go test -count=1 ./...'
	@cd sandbox && PATH="$(BIN):$$PATH" go test -count=1 -timeout 20m ./...

lint: ## Run the linters on each module, and check that generated files are current
	golangci-lint run
	cd sandbox && golangci-lint run
	cd examples/go && golangci-lint run
	@hack/check-generated.sh

generate: $(sort generate-api $(shell grep -hoE '^generate-[a-z]+' /dev/null $(wildcard mk/*.mk))) ## Write all generated files

generate-api: $(CONTROLLER_GEN)
	$(CONTROLLER_GEN) object crd:allowDangerousTypes=true paths=./api/... output:crd:dir=templates/crds

$(BIN)/controller-gen: sandbox/go.mod
	cd sandbox && go build -o $@ sigs.k8s.io/controller-tools/cmd/controller-gen
