FUZZ_TIME ?= 10s

.PHONY: test-faults test-race fuzz

test-faults: build sandbox ## Kill Slipway after every write, and try every other fault
	@hack/with-sandbox.sh go test -count=1 -timeout 90m -parallel 3 -v ./test/faults -all

test-race: sandbox build ## Run the packages' tests under the race detector, which needs a C compiler
	@hack/with-sandbox.sh env CGO_ENABLED=1 go test -race -timeout 60m ./api/... ./pkg/... ./internal/...

fuzz: ## Fuzz each parser for FUZZ_TIME
	@git grep -oE '^func Fuzz\w+' -- '*_test.go' | while IFS=: read -r file name; do \
		go test -run '^$$' -fuzz "^$${name#func }$$" -fuzztime $(FUZZ_TIME) "./$$(dirname "$$file")"; \
	done
