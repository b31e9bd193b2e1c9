#!/usr/bin/env bash
# Runs a command against a sandbox of its own, and stops that sandbox however the command ends.
# The binary in SLIPWAY_RELEASE_BIN, if that is set, prepares the admin cluster in place of the working tree's.
# SLIPWAY_SANDBOX_FLAGS holds flags for "slipway sandbox up".
set -euo pipefail
bin=$(cd "$(dirname "$0")/../bin" && pwd)

SLIPWAY_SANDBOX_DIR=$(mktemp -d)
export SLIPWAY_SANDBOX_DIR SLIPWAY_BIN=$bin/slipway PATH=$bin:$PATH
trap 'slipway sandbox down; rm -rf "$SLIPWAY_SANDBOX_DIR"' EXIT

# shellcheck disable=SC2086 # It may hold several flags, or none.
slipway sandbox up ${SLIPWAY_SANDBOX_FLAGS:-}
"${SLIPWAY_RELEASE_BIN:-slipway}" init --kubeconfig "$SLIPWAY_SANDBOX_DIR/kubeconfig"
"$@"
