#!/usr/bin/env bash
# Runs a command in a network namespace that has only a loopback device, so that nothing it starts can reach another host.
set -euo pipefail
as_root=()
[ "$(id -u)" = 0 ] || as_root=(--map-root-user)
exec unshare --net "${as_root[@]}" sh -c 'ip link set lo up && exec "$@"' sh "$@"
