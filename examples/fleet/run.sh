#!/usr/bin/env bash
# Makes six clusters on the running sandbox, and rolls a good and then a broken version out to them.
# "make demo-fleet" runs it on a sandbox of its own.
set -euo pipefail
cd "$(dirname "$0")/../.."
# The programs that came with this script: in a checkout or an archive, or else under an installation's prefix.
for bin in "$PWD/bin" "${PWD%/share/slipway}/bin"; do
  if [ -x "$bin/slipway" ]; then PATH=$bin:$PATH; break; fi
done

say() { printf '\n# %s\n' "$*" >&2; }
run() { printf '\n$ %s\n' "$*" >&2; "$@"; }
fail() { echo "The demo went wrong: $*" >&2; exit 1; }
sandbox() { slipway sandbox status -o json | sed -n "s/^  \"$1\": \"\(.*\)\",\{0,1\}$/\1/p"; }
# A record's generation rises with every change to its spec.
generations() { slipway list -l fleet=shop,ring=main -o json | grep '"generation"'; }

KUBECONFIG=$(sandbox kubeconfig)
export KUBECONFIG
platform=$(mktemp -d)
trap 'rm -rf "$platform"' EXIT

say "Three versions of a platform. In 1.2.0 the storefront never gets ready."
mkdir "$platform/bundles"
cp -R examples/platforms/demo/charts "$platform"
cp examples/fleet/bundle.yaml "$platform/bundles/full.yaml"
for version in 1.0.0 1.1.0 1.2.0; do
  printf 'name: shop\nversion: %s\n' "$version" > "$platform/platform.yaml"
  slipway platform publish "$platform" --registry "oci://$(sandbox registry)/shop"
done

say "Six clusters on 1.0.0."
run slipway apply -f examples/fleet/clusters.yaml

say "A good version goes through: the canary, then half, then the rest."
run slipway rollout plan -f examples/fleet/rollout.yaml
run slipway rollout start -f examples/fleet/rollout.yaml

say "A broken one is caught at the canary."
before=$(generations)
run slipway rollout start --platform shop@1.2.0 -l fleet=shop --canary ring=canary && fail "the broken version went through"
run slipway list -l fleet=shop

slipway rollout status shop-1.2.0 | grep '^RolledBack' > /dev/null || fail "the canary was not rolled back"
[ "$(generations)" = "$before" ] || fail "a cluster other than the canary was changed"
[ "$(slipway list -l fleet=shop | grep -c '1\.1\.0')" = 6 ] || fail "not every cluster runs 1.1.0"

say "All six run 1.1.0. The canary went back, and the other five were never touched. That took $SECONDS s."
