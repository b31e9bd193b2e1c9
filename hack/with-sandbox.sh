#!/usr/bin/env bash
# Runs a command against a sandbox of its own, and stops that sandbox however the command ends.
set -euo pipefail
bin=$(cd "$(dirname "$0")/../bin" && pwd)

SLIPWAY_SANDBOX_DIR=$(mktemp -d)
export SLIPWAY_SANDBOX_DIR SLIPWAY_BIN=$bin/slipway PATH=$bin:$PATH
trap 'slipway sandbox down; rm -rf "$SLIPWAY_SANDBOX_DIR"' EXIT

slipway sandbox up
slipway init --kubeconfig "$SLIPWAY_SANDBOX_DIR/kubeconfig"
"$@"
