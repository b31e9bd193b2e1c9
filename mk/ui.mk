# The extension for Rancher's dashboard.

UI_NAME := slipway-$(shell sed -n 's/^  "version": "\(.*\)",/\1/p' ui/pkg/slipway/package.json)
UI_BUNDLE := ui/dist-pkg/$(UI_NAME)/$(UI_NAME).umd.min.js
UI_STANDIN := ui/dist-pkg/standin/standin.umd.min.js
UI_MODULES := ui/node_modules/.package-lock.json
WITH_NODE := PATH="$(BIN)/node/bin:$$PATH"

.PHONY: ui test-ui ui-node

ui: $(UI_BUNDLE) ## Build the Rancher extension into dist/ui
	@ui/scripts/package.sh $(UI_NAME) $(CURDIR)/dist/ui

test-ui: ui $(UI_STANDIN) build sandbox ## Lint, type-check and build the Rancher extension, and drive it in Chromium
	cd ui && export $(WITH_NODE) && npm run --silent lint && npm run --silent type-check && npm test --silent
	$(WITH_NODE) SLIPWAY_TEST_UI=1 hack/with-sandbox.sh go test -count=1 -timeout 20m -run '^TestRancherForm' ./test/e2e

ui-node:
	@$(WITH_NODE) ui/scripts/node.sh $(BIN)/node

$(UI_MODULES): ui/package.json ui/package-lock.json | ui-node
	cd ui && $(WITH_NODE) npm ci

$(UI_BUNDLE): $(UI_MODULES) $(shell find ui/pkg ui/scripts -type f) ui/tsconfig.json | ui-node
	$(WITH_NODE) ui/scripts/build.sh pkg/slipway $(UI_NAME)

$(UI_STANDIN): $(UI_MODULES) $(shell find ui/test/standin ui/scripts -type f) | ui-node
	$(WITH_NODE) ui/scripts/build.sh test/standin standin
