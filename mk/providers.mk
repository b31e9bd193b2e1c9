# Providers' own webhooks and controllers, in front of the sandbox's admin cluster. These targets need Linux.

# Each provider pins other versions of Kubernetes' modules, so none shares Slipway's build cache. These flags shorten the build.
BUILD_PROVIDER = go -C sandbox/test/providers/programs/$(1) build -buildvcs=false -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' \
	-o $(BIN)/providers/$(2) $(3)

.PHONY: test-providers provider-programs

test-providers: build sandbox provider-programs ## Run providers' own webhooks and controllers; needs SLIPWAY_CORPUS, and helm and moto_server on PATH
	@for program in helm moto_server; do \
		command -v $$program >/dev/null || { echo "$$program is not on PATH; docs/reference/providers.md says how to get it" >&2; exit 1; }; \
	done
	@hack/on-loopback.sh hack/with-sandbox.sh env SLIPWAY_TEST_PROVIDERS=1 sh -c "\
		go -C sandbox test -count=1 -timeout 60m -parallel 3 -v -run '$(RUN)' ./test/providers && \
		go test -count=1 -run 'Imported|CredentialPlugin|ManagedCluster' ./test/e2e"

provider-programs:
	go mod download && go -C sandbox mod download
	go -C sandbox build -o $(BIN)/providers/kubeconfig-secretreader sigs.k8s.io/cluster-inventory-api/plugins/kubeconfig-secretreader/cmd/plugin
	$(call BUILD_PROVIDER,oci,oci,.)
	$(call BUILD_PROVIDER,azure,azure,.)
	$(call BUILD_PROVIDER,vsphere,vsphere,sigs.k8s.io/cluster-api-provider-vsphere)
	$(call BUILD_PROVIDER,vsphere,vcsim,./vcsim)
	$(call BUILD_PROVIDER,aws,aws,sigs.k8s.io/cluster-api-provider-aws/v2)
