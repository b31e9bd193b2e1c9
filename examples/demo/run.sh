#!/usr/bin/env bash
# Starts the sandbox, makes the demo cluster on it, and leaves both running.
set -euo pipefail
cd "$(dirname "$0")/../.."
[ -x bin/slipway ] && PATH=$PWD/bin:$PATH

run() { printf '\n$ %s\n' "$*" >&2; "$@"; }
sandbox() { slipway sandbox status -o json | sed -n "s/^  \"$1\": \"\(.*\)\",\{0,1\}$/\1/p"; }

run slipway sandbox up
started=$SECONDS
KUBECONFIG=$(sandbox kubeconfig)
export KUBECONFIG

run slipway init
run slipway platform publish examples/platforms/demo --registry "oci://$(sandbox registry)/demo"
published=$SECONDS
run slipway apply -f examples/demo/cluster.yaml

cat <<EOF

The demo took $SECONDS s: $started s for the sandbox, $((published - started)) s to set it up, $((SECONDS - published)) s for the cluster.
Every control plane is real and no container runs. Flux: $(sandbox flux).

Try next:
  export PATH="$(dirname "$(command -v slipway)"):\$PATH" KUBECONFIG="$KUBECONFIG"
  slipway status demo
  slipway kubeconfig demo > demo.kubeconfig && kubectl --kubeconfig demo.kubeconfig get nodes,helmreleases -A
  slipway plan -f examples/demo/cluster.yaml     # after you edit the replicas or the greeting
  slipway delete demo

Stop it all with:
  slipway sandbox down
EOF
