.PHONY: bench-fleet

bench-fleet: build sandbox ## Measure the operator on 10,000 clusters, into bin/bench-fleet.json; ARGS=-h lists the flags
	go build -o $(BIN)/benchfleet ./test/benchfleet
	@hack/with-sandbox.sh benchfleet $(ARGS)
