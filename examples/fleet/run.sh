#!/usr/bin/env bash
# Edits one channel twice on the running sandbox: to a good version, and then to one that only Prometheus can tell from it.
# "make demo-fleet" builds hack/fleetdemo, which serves the metrics and receives the messages, and runs this on a sandbox of its own.
set -euo pipefail
cd "$(dirname "$0")/../.."

say() { printf '\n# %s\n' "$*" >&2; }
run() { printf '\n$ %s\n' "$*" >&2; "$@"; }
fail() { echo "The demo went wrong: $*" >&2; exit 1; }
sandbox() { slipway sandbox status -o json | sed -n "s/^  \"$1\": \"\(.*\)\",\{0,1\}$/\1/p"; }
# Prints the first match of a pattern in a file, once there is one.
await() { for _ in {1..600}; do grep -m1 -oE "$1" "$2" && return; sleep 0.1; done; fail "$2 never had $1"; }
# Sets staging's platform version, as a commit to its file would.
edit() { sed "s/name: shop, version: 1.0.0/name: shop, version: $1/" examples/fleet/staging.yaml | run slipway channel apply -f -; }
# A record's generation rises with every change to its spec.
generations() { kubectl get workloadclusters -l ring!=canary -o jsonpath='{.items[*].metadata.generation}'; }

for program in slipway fleetdemo prometheus kubectl; do
  command -v $program >/dev/null || fail "$program is not on PATH; install Prometheus and kubectl, and run \"make demo-fleet\" in a checkout"
done
KUBECONFIG=$(sandbox kubeconfig) SIGNING_KEY=$(head -c 32 /dev/urandom | base64)
export KUBECONFIG SIGNING_KEY
work=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null; wait; rm -rf "$work"' EXIT
touch "$work"/{messages,prometheus.log,operator.log,dashboard}

say "Prometheus, a receiver for messages, and the operator, all on loopback."
fleetdemo > "$work/messages" &
shop=$(await '127[0-9.:]+' "$work/messages")
echo "scrape_configs: [{job_name: shop, scrape_interval: 1s, static_configs: [{targets: ['$shop']}]}]" > "$work/prometheus.yaml"
prometheus --config.file "$work/prometheus.yaml" --storage.tsdb.path "$work/data" --web.listen-address 127.0.0.1:0 2> "$work/prometheus.log" &
prometheus=$(await '127\.0\.0\.1:[1-9][0-9]*' "$work/prometheus.log")
slipway operator 2> "$work/operator.log" &
await leading "$work/operator.log" > /dev/null
kubectl create secret generic prometheus --type slipway.dev/endpoint --from-literal "url=http://$prometheus"
kubectl create secret generic chat --type slipway.dev/endpoint --from-literal "url=http://$shop/hook" --from-literal "signingKey=$SIGNING_KEY"
kubectl create configmap slipway-allowed-addresses -n slipway-system --from-literal "addresses.yaml=[{url: 'http://$prometheus'}, {url: 'http://$shop'}]"

slipway dashboard > "$work/dashboard" 2> /dev/null &
say "To watch the rest in a browser while it runs, open $(await 'http://\S+' "$work/dashboard")"

say "Three versions of a platform. In 1.2.0 every pod gets ready, and the storefront fails a fifth of its requests."
mkdir -p "$work/platform/bundles"
cp -R examples/platforms/demo/charts "$work/platform"
cp examples/fleet/bundle.yaml "$work/platform/bundles/full.yaml"
for version in 1.0.0 1.1.0 1.2.0; do
  printf 'name: shop\nversion: %s\n' "$version" > "$work/platform/platform.yaml"
  slipway platform publish "$work/platform" --registry "oci://$(sandbox registry)/shop"
done

say "Two channels, and four records that name no version. Prod follows staging."
run kubectl apply -f examples/fleet/staging.yaml -f examples/fleet/prod.yaml -f examples/fleet/clusters.yaml
kubectl wait workloadclusters --all --for condition=Ready --timeout 10m > /dev/null
run slipway list

say "The first edit: the good version goes through staging, and then to prod."
edit 1.1.0
kubectl wait channel prod --for 'jsonpath={.status.current.versions.platform.version}=1.1.0' --timeout 10m > /dev/null
run slipway channel list

say "The second edit: Prometheus catches the bad version at the canary."
before=$(generations)
edit 1.2.0 && fail "the bad version went through"
[ "$(generations)" = "$before" ] || fail "a cluster other than the canary was changed"

say "A cluster that is made now gets the last version that succeeded."
run kubectl apply -f examples/fleet/late.yaml
kubectl wait workloadcluster shop-ap --for condition=Ready --timeout 10m > /dev/null
run slipway list
[ "$(slipway list | grep -c 'shop.1\.1\.0')" = 5 ] || fail "not every cluster runs 1.1.0"

say "What the receiver was told."
await 'rollout.RolledBack' "$work/messages" > /dev/null
tail -n +2 "$work/messages"
grep -q 'rollout.Failed.*check errors: the value is 0\.[12]' "$work/messages" || fail "it was not Prometheus that caught the bad version"
[ "$(grep -c rollout.Succeeded "$work/messages")" = 2 ] || fail "staging and prod must each have succeeded once"

say "All five run 1.1.0. The canary went back, and no other cluster had 1.2.0. That took $SECONDS s."
