IMAGE ?= slipway:dev
IMAGE_ARCH ?= $(shell go env GOARCH)
IMAGE_ROOTS ?=

.PHONY: image demo-fleet

image: ui ## Build Slipway's image into bin/slipway-image.tar, with no Docker daemon
	GOOS=linux GOARCH=$(IMAGE_ARCH) go build -ldflags '$(STRIP) $(STAMP)' -o $(BIN)/image/slipway .
	go -C sandbox run ./tools/image -binary $(BIN)/image/slipway -extension $(CURDIR)/dist/ui \
		-roots '$(abspath $(IMAGE_ROOTS))' -tag $(IMAGE) -out $(BIN)/slipway-image.tar

demo-fleet: build sandbox ## Send a good and a bad version down two channels of sandbox clusters; needs prometheus and kubectl on PATH
	go build -o $(BIN)/fleetdemo ./hack/fleetdemo
	@hack/with-sandbox.sh examples/fleet/run.sh
