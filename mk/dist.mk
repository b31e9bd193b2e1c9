# The binary under the name that Rancher wants. Rancher calls a driver by what follows the prefix, up to the next hyphen.

DIST_ARCHS ?= amd64 arm64
DRIVER := kontainer-engine-driver-slipway

.PHONY: dist

dist: ## Build the Rancher driver for Linux on amd64 and arm64 into dist/, with checksums
	for arch in $(DIST_ARCHS); do GOOS=linux GOARCH=$$arch go build -ldflags '-s -w' -o dist/$(DRIVER)-linux-$$arch .; done
	cd dist && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) $(DRIVER)-linux-* > SHA256SUMS
