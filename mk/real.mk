# The sandbox with real machines. These targets need Linux and root.

# A pattern for the tests to run, such as RUN=Upgrade. SLIPWAY_TEST_REAL=verbose shows Slipway's progress.
RUN ?= .
SLIPWAY_TEST_REAL ?= 1
WITH_REAL := SLIPWAY_SANDBOX_FLAGS=--real hack/with-sandbox.sh
TEST_REAL = env SLIPWAY_TEST_REAL=$(SLIPWAY_TEST_REAL) go -C sandbox test -count=1 -timeout 90m -v ./test/real
HOST_TEST := TestTheSandboxLeavesTheHostAsItWas

.PHONY: demo-real test-real test-real-short real-programs

demo-real: ## Make a cluster on real machines, and leave it and the sandbox running
	@$(MAKE) --no-print-directory --silent build sandbox machine-programs
	@examples/real/run.sh

test-real: build sandbox machine-programs image real-programs ## Run every test on real machines; needs helm, ip, nsenter and docker-registry on PATH, and uses Flux's controllers if they are
	@if [[ $(HOST_TEST) =~ $(RUN) ]]; then PATH="$(BIN):$$PATH" $(TEST_REAL) -run $(HOST_TEST); fi
	@$(WITH_REAL) $(TEST_REAL) -run '$(RUN)' -skip $(HOST_TEST)

test-real-short: build sandbox machine-programs ## Make one cluster on real machines, and check its network and its pull secret
	@$(WITH_REAL) $(TEST_REAL) -run '^TestOneRecord'

real-programs:
	go -C sandbox build -o $(BIN)/real/ sigs.k8s.io/cluster-api/cmd/clusterctl k8s.io/sample-apiserver ./test/real/webhook
