# Slipway in Rancher's own server, agent and dashboard. This target needs Linux and root.

DASHBOARD := $(BIN)/dashboard/index.html
# With "keep", Rancher goes on running when the tests have ended, until Ctrl-C.
SLIPWAY_TEST_RANCHER ?= 1

.PHONY: test-rancher

test-rancher: build sandbox ui $(DASHBOARD) ## Drive Rancher's own dashboard and server; needs rancher and rancher-agent on PATH
	@for program in rancher rancher-agent kube-apiserver kubectl chromium; do \
		command -v $$program >/dev/null || { echo "$$program is not on PATH; docs/reference/tested.md says what this needs" >&2; exit 1; }; \
	done
	@$(WITH_NODE) hack/on-loopback.sh test/rancher/run.sh env SLIPWAY_TEST_RANCHER=$(SLIPWAY_TEST_RANCHER) \
		go test -count=1 -timeout 60m -v ./test/rancher

$(DASHBOARD): $(wildcard test/rancher/dashboard/*.js*) | ui-node
	cd test/rancher/dashboard && export $(WITH_NODE) && npm ci && NODE_OPTIONS=--max-old-space-size=6144 \
		ROUTER_BASE=/dashboard/ RESOURCE_BASE=/dashboard/ OUTPUT_DIR=$(@D) node_modules/.bin/vue-cli-service build --silent
