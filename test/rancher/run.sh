#!/usr/bin/env bash
# Runs a command against a sandbox whose admin cluster has API aggregation, which Rancher needs. Run it under hack/on-loopback.sh:
# the egress selector that it drops is what keeps the sandbox's made-up addresses off the network.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
programs=$(mktemp -d)
trap 'rm -rf "$programs"' EXIT

openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=front-proxy \
  -keyout "$programs/proxy.key" -out "$programs/proxy.crt" 2>/dev/null
ln -s "$(command -v kube-controller-manager)" "$(command -v kube-scheduler)" "$programs"
cat >"$programs/kube-apiserver" <<SCRIPT
#!/usr/bin/env bash
real=$(printf %q "$(command -v kube-apiserver)")
# Of the sandbox's clusters, only the admin cluster runs with every admission plugin.
[[ "\$*" == *--etcd-prefix* && "\$*" != *--disable-admission-plugins* ]] || exec "\$real" "\$@"
exec "\$real" "\$@" --egress-selector-config-file= --requestheader-client-ca-file="$programs/proxy.crt" \\
  --requestheader-allowed-names=front-proxy --requestheader-username-headers=X-Remote-User \\
  --requestheader-group-headers=X-Remote-Group --requestheader-extra-headers-prefix=X-Remote-Extra- \\
  --proxy-client-cert-file="$programs/proxy.crt" --proxy-client-key-file="$programs/proxy.key"
SCRIPT
chmod +x "$programs/kube-apiserver"
SLIPWAY_SANDBOX_KUBERNETES=$programs "$root/hack/with-sandbox.sh" "$@"
