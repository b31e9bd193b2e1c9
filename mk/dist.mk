PREFIX ?= /usr/local
DIST_PLATFORMS ?= linux-amd64 linux-arm64 darwin-arm64

HOST = $(shell go env GOHOSTOS)-$(shell go env GOHOSTARCH)
# The shell leaves the ~ in PREFIX=~/.local alone, unless it is bash.
INSTALL_ROOT = $(DESTDIR)$(if $(filter ~/%,$(PREFIX)),$(HOME)$(patsubst ~%,%,$(PREFIX)),$(PREFIX))

go-env = GOOS=$(word 1,$(subst -, ,$(1))) GOARCH=$(word 2,$(subst -, ,$(1)))
# Copies $(2) into the folder $(1), for all to read. The Go example builds only in a checkout.
copy-shared = mkdir -p "$(1)" && tar -cf - --exclude=examples/go $(2) | tar -xof - -C "$(1)" && chmod -R u=rwX,go=rX "$(1)"

.PHONY: install uninstall dist test-install FORCE

install: ## Install Slipway, its sandbox, the examples and the schemas under PREFIX
	@umask 022; mkdir -p "$(INSTALL_ROOT)"/{bin,libexec/slipway,share/slipway} 2>/dev/null && [ -w "$(INSTALL_ROOT)/bin" ] || \
		{ echo 'Cannot write to $(INSTALL_ROOT); try "make install PREFIX=~/.local".' >&2; exit 1; }
	@$(MAKE) --no-print-directory cli-$(HOST) sandbox-$(HOST)
	install -m 755 bin/$(HOST)/slipway bin/$(HOST)/slipway-sandbox "$(INSTALL_ROOT)/bin"
	install -m 755 bin/$(HOST)/capi-* bin/$(HOST)/sandbox-* "$(INSTALL_ROOT)/libexec/slipway"
	rm -rf "$(INSTALL_ROOT)"/share/slipway/{examples,schemas}
	@$(call copy-shared,$(INSTALL_ROOT)/share/slipway,examples schemas LICENSE)
	@echo 'Slipway $(VERSION) is installed. Try $(INSTALL_ROOT)/share/slipway/examples/demo/run.sh'

uninstall: ## Remove what "make install" put under PREFIX
	rm -rf "$(INSTALL_ROOT)"/{bin/slipway,bin/slipway-sandbox,libexec/slipway,share/slipway}

dist: ## Build an archive for each of DIST_PLATFORMS into dist/ with checksums
	rm -f dist/slipway-*.tar.gz dist/SHA256SUMS
	@$(MAKE) --no-print-directory $(addprefix archive-,$(DIST_PLATFORMS))
	cd dist && shopt -s nullglob && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) slipway-*.tar.gz > SHA256SUMS

test-install: ## Run the demo from "make install" and from "make dist", as a user who is not root
	@hack/test-install.sh

# In the rules below, % is a platform such as linux-amd64.

cli-%: FORCE
	$(call go-env,$*) go build -ldflags '$(STRIP) $(STAMP)' -o bin/$*/slipway .

sandbox-%: sandbox-manifests FORCE
	$(call build-sandbox,bin/$*,$(call go-env,$*))
	$(call build-machine-programs,bin/$*,$(call go-env,$*))

# Kubernetes releases its servers only for Linux, so other systems get no sandbox.
archive-linux-%: cli-linux-% sandbox-linux-% FORCE
	$(call archive,linux-$*,bin/linux-$*/*)

archive-darwin-%: cli-darwin-% FORCE
	$(call archive,darwin-$*,bin/darwin-$*/slipway)

# Packs the programs $(2) for the platform $(1).
define archive
@stage=$$(mktemp -d); trap 'rm -rf "$$stage"' EXIT; name=slipway-$(VERSION)-$(1); \
	mkdir -p dist "$$stage/$$name/bin" && cp $(2) "$$stage/$$name/bin"; \
	$(call copy-shared,$$stage/$$name,examples schemas docs README.md CHANGELOG.md LICENSE); \
	tar -czf "dist/$$name.tar.gz" --owner=0 --group=0 --numeric-owner -C "$$stage" "$$name"; \
	echo "Wrote dist/$$name.tar.gz"
endef

FORCE:
