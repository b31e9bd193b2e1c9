FUZZ_TIME ?= 10s

.PHONY: test-faults test-race fuzz

test-faults: build sandbox ## Kill Slipway after every write, and try every other fault
	@hack/with-sandbox.sh go test -count=1 -timeout 90m -parallel 3 -v ./test/faults -all

# `make lint` vets the code, and with -race go vet would analyse every dependency again.
test-race: sandbox build ## Run the packages' tests under the race detector, which needs a C compiler
	@hack/with-sandbox.sh env CGO_ENABLED=1 go test -race -vet=off -count=1 -timeout 60m -parallel 3 ./api/... ./pkg/... ./internal/...

# By default Go spends up to a minute shrinking the first new input, and tries no other meanwhile.
fuzz: ## Fuzz each parser for FUZZ_TIME
	@git grep -oE '^func Fuzz\w+' -- '*_test.go' | while IFS=: read -r file name; do \
		go test -run '^$$' -fuzz "^$${name#func }$$" -fuzztime $(FUZZ_TIME) -fuzzminimizetime 10x "./$$(dirname "$$file")"; \
	done
