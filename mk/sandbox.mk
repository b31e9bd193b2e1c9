SANDBOX_UPSTREAM := sandbox/internal/capi/upstream

# These build the sandbox's programs, and those that only real machines run, into the folder $(1) with the settings $(2).
define build-sandbox
$(2) go -C sandbox build -ldflags '$(STRIP)' -o ../$(1)/slipway-sandbox .
$(2) hack/build-managers.sh $(1) -ldflags '$(STRIP)'
endef
build-machine-programs = for name in etcd coredns network; do $(2) go -C sandbox build -ldflags '$(STRIP)' -o ../$(1)/sandbox-$$name ./cmd/$$name; done

.PHONY: sandbox machine-programs sandbox-manifests generate-sandbox test-flux

sandbox: sandbox-manifests ## Build bin/slipway-sandbox and Cluster API's three managers
	$(call build-sandbox,bin)

machine-programs: ## Build the programs that "slipway sandbox up --real" needs too
	$(call build-machine-programs,bin)

sandbox-manifests:
	@set -e; \
	module() { go -C sandbox mod download "$$1" && go -C sandbox list -m -f '{{.Dir}}' "$$1"; }; \
	capi=$$(module sigs.k8s.io/cluster-api); inventory=$$(module sigs.k8s.io/cluster-inventory-api); \
	rm -rf $(SANDBOX_UPSTREAM)/*; \
	for part in core bootstrap/kubeadm controlplane/kubeadm; do \
		mkdir $(SANDBOX_UPSTREAM)/$${part%/*}; \
		cp "$$capi/$$part"/config/crd/bases/*.yaml "$$capi/$$part/config/webhook/manifests.yaml" $(SANDBOX_UPSTREAM)/$${part%/*}; \
	done; \
	cp "$$inventory/config/crd/bases/multicluster.x-k8s.io_clusterprofiles.yaml" $(SANDBOX_UPSTREAM)

generate-sandbox: ## Regenerate the sandbox provider's deep copies and CRDs
	go -C sandbox tool controller-gen object crd paths=./api/... output:crd:dir=internal/provider/config

test-flux: build sandbox ## Run the Flux tests against Flux's own controllers, which must be on PATH
	@for program in source-controller helm-controller; do \
		command -v $$program >/dev/null || { echo "$$program is not on PATH; docs/reference/sandbox.md says how to build it" >&2; exit 1; }; \
	done
	@hack/with-sandbox.sh go test -count=1 -timeout 20m -run Flux ./internal/... ./test/...
