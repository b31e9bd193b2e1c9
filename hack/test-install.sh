#!/usr/bin/env bash
# Installs the latest commit from a fresh clone, builds its archive, deletes the clone, and runs the demo from each, as
# a user who is not root, has an empty home, and has neither Go nor Kubernetes. Root runs it as nobody.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
prefix="$work/a prefix"
host=$(go env GOHOSTOS)-$(go env GOHOSTARCH)

fail() { echo "test-install: $*" >&2; exit 1; }

become=()
if [ "$(id -u)" = 0 ]; then become=(setpriv --reuid="$(id -u nobody)" --regid="$(id -g nobody)" --clear-groups); fi
settings=(HOME="$work/home" PATH=/usr/local/bin:/usr/bin:/bin)
for name in SLIPWAY_SANDBOX_MIRROR HTTPS_PROXY https_proxy NO_PROXY no_proxy SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE; do
  if [ -n "${!name:-}" ]; then settings+=("$name=${!name}"); fi
done
as_user() { (cd "$work/home" && "${become[@]}" env -i "${settings[@]}" "$@"); }

finish() {
  if [ -x "$prefix/bin/slipway" ]; then as_user "$prefix/bin/slipway" sandbox down; fi
  rm -rf "$work"
}
trap finish EXIT
chmod 755 "$work"
mkdir "$work/home" "$work/unpacked"
if [ ${#become[@]} != 0 ]; then chown nobody "$work/home"; fi

git clone --quiet "$checkout" "$work/clone"
cd "$work/clone"
want="slipway $(sed -n 's/^appVersion: //p' charts/slipway/Chart.yaml) (*, commit $(git rev-parse --short=12 HEAD))"
# What a strict umask installs must be readable too.
(umask 077 && make install DESTDIR="$work" PREFIX="/a prefix" && make dist DIST_PLATFORMS="$host")
(cd dist && sha256sum --check SHA256SUMS)
tar -xzf dist/slipway-*-"$host".tar.gz --strip-components=1 -C "$work/unpacked"
cd "$work"
rm -rf clone

check_version() {
  local got
  got=$(as_user "$1" version)
  # shellcheck disable=SC2053 # It is a pattern.
  [[ $got == $want ]] || fail "$1 says \"$got\", not \"$want\""
}

# try PROGRAM FILES
try() {
  check_version "$1"
  as_user test -r "$2/LICENSE" -a -r "$2/schemas/workloadcluster.json" || fail "$2 lacks the licence or the schemas"
  as_user "$2/examples/demo/run.sh"
  local admin=(--kubeconfig "$work/home/.cache/slipway/sandbox/kubeconfig")
  as_user "$1" plan "${admin[@]}" --exit-code -f "$2/examples/demo/cluster.yaml"
  as_user "$1" delete "${admin[@]}" --yes demo
  as_user "$1" sandbox down
}

try "$prefix/bin/slipway" "$prefix/share/slipway"
try "$work/unpacked/bin/slipway" "$work/unpacked"

make -C "$checkout" --no-print-directory uninstall PREFIX="$prefix"
left=$(find "$prefix" -type f)
[ -z "$left" ] || fail "make uninstall left $left"
echo "Both ran the demo as $(as_user id -un), in $SECONDS s with the builds."
