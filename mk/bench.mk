# Flags for test/bench, such as BENCH='-runs 1 -contenders floor,slipway_direct'.
BENCH ?=

.PHONY: bench

bench: build sandbox ## Time Slipway, the helm CLI and Flux on one platform, into bin/bench.json; needs SLIPWAY_CORPUS
	go build -o $(BIN)/bench ./test/bench
	@hack/with-sandbox.sh $(BIN)/bench $(BENCH)
