.PHONY: generate-docs

generate-docs: generate-api ## Write docs/reference/ and schemas/ from the commands and the CRDs
	go run ./hack/gendocs
