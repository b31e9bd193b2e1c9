.PHONY: check-compat

check-compat: ## Fail if the working tree breaks a promise that the commit BASE made
	@[ -n '$(BASE)' ] || { echo 'Name the commit to compare with: make check-compat BASE=<commit>' >&2; exit 2; }
	@go run ./test/compat '$(BASE)'
