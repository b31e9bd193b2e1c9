#!/usr/bin/env bash
# Starts the sandbox, makes the demo cluster on it, and leaves both running.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
examples=$root/examples
examples=${examples#"$PWD"/}
# The programs that came with this script: in a checkout or an archive, or else under an installation's prefix.
for bin in "$root/bin" "${root%/share/slipway}/bin"; do
  if [ -x "$bin/slipway" ]; then PATH=$bin:$PATH; break; fi
done
command -v slipway > /dev/null || { echo 'slipway is not on PATH; in a checkout, run "make demo"' >&2; exit 1; }

run() { printf '\n$ %s\n' "$*" >&2; "$@"; }
sandbox() { slipway sandbox status -o json | sed -n "s/^  \"$1\": \"\(.*\)\",\{0,1\}$/\1/p"; }

run slipway sandbox up
started=$SECONDS
KUBECONFIG=$(sandbox kubeconfig)
export KUBECONFIG

run slipway init
run slipway platform publish "$examples/platforms/demo" --registry "oci://$(sandbox registry)/demo"
published=$SECONDS
run slipway apply -f "$examples/demo/cluster.yaml"

cat <<EOF

The demo took $SECONDS s: $started s for the sandbox, $((published - started)) s to set it up, $((SECONDS - published)) s for the cluster.
Every control plane is real and no container runs.

Try next:
  export PATH="$(dirname "$(command -v slipway)"):\$PATH" KUBECONFIG="$KUBECONFIG"
  slipway status demo
  slipway dashboard
  slipway kubeconfig demo > demo.kubeconfig && kubectl --kubeconfig demo.kubeconfig get nodes,pods -A
  slipway plan -f $(printf %q "$examples/demo/cluster.yaml") --set greeting=Ahoy
  slipway delete demo

Stop it all with:
  slipway sandbox down
EOF
