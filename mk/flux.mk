FLUX_APIS := github.com/fluxcd/helm-controller/api/v2 github.com/fluxcd/source-controller/api/v1

.PHONY: generate-flux

generate-flux: $(CONTROLLER_GEN) ## Write Flux's CRDs from its API modules
	rm -f templates/flux/crds/*.yaml
	$(CONTROLLER_GEN) crd:maxDescLen=0 $(addprefix paths=,$(FLUX_APIS)) output:crd:dir=templates/flux/crds
