# The sandbox with real machines. These targets need Linux and root.

# Flags for go test, such as ARGS='-run Upgrade'.
ARGS ?=
WITH_REAL := SLIPWAY_SANDBOX_FLAGS=--real SLIPWAY_TEST_REAL=1 hack/with-sandbox.sh

.PHONY: demo-real test-real test-real-short real-programs

demo-real: ## Make a cluster on real machines, and leave it and the sandbox running
	@$(MAKE) --no-print-directory --silent build sandbox
	@examples/real/run.sh

test-real: build sandbox image real-programs ## Run every test on real machines; needs helm on PATH, and uses Flux's controllers if they are
	@$(WITH_REAL) go -C sandbox test -count=1 -timeout 90m -v ./test/real $(ARGS)

test-real-short: build sandbox ## Make one cluster on real machines, and check its network and its pull secret
	@$(WITH_REAL) go -C sandbox test -count=1 -timeout 20m -v ./test/real -run '^TestOneRecord'

real-programs:
	go -C sandbox build -o $(BIN)/real/ sigs.k8s.io/cluster-api/cmd/clusterctl k8s.io/sample-apiserver ./test/real/webhook
