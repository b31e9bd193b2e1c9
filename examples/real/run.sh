#!/usr/bin/env bash
# Starts a sandbox with real machines, makes a cluster on it, and leaves both running. It needs Linux and root.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
examples=$root/examples
examples=${examples#"$PWD"/}
# The programs that came with this script: in a checkout or an archive, or else under an installation's prefix.
for bin in "$root/bin" "${root%/share/slipway}/bin"; do
  if [ -x "$bin/slipway" ]; then PATH=$bin:$PATH; break; fi
done
command -v slipway > /dev/null || { echo 'slipway is not on PATH; in a checkout, run "make demo-real"' >&2; exit 1; }

run() { printf '\n$ %s\n' "$*" >&2; "$@"; }
sandbox() { slipway sandbox status -o json | sed -n "s/^  \"$1\": \"\(.*\)\",\{0,1\}$/\1/p"; }

run slipway sandbox up --real
started=$SECONDS
KUBECONFIG=$(sandbox kubeconfig)
export KUBECONFIG

run slipway init
run slipway platform publish "$examples/platforms/real" --registry "oci://$(sandbox registry)/real"
published=$SECONDS
run slipway apply -f "$examples/real/cluster.yaml"

cat <<EOF

The demo took $SECONDS s: $started s for the sandbox, $((published - started)) s to set it up, $((SECONDS - published)) s for the cluster.
kubeadm booted every node, and the storefront has answered its Helm test.

Try next:
  export PATH="$(dirname "$(command -v slipway)"):\$PATH" KUBECONFIG="$KUBECONFIG"
  slipway status real
  slipway kubeconfig real > demo.kubeconfig && kubectl --kubeconfig demo.kubeconfig get nodes,pods -A -o wide
  kubectl --kubeconfig demo.kubeconfig -n shop exec deploy/storefront -- wget -qO- http://storefront
  slipway delete real

Stop it all with:
  slipway sandbox down
EOF
