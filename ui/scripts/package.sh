#!/usr/bin/env bash
# Lays the built extension $1 out in the folder $2 as Rancher downloads it.
set -euo pipefail
ui=$(cd "$(dirname "$0")/.." && pwd)
name=$1 out=$2

rm -rf "${out:?}/plugin"
mkdir -p "$out"
cp -R "$ui/dist-pkg/$name" "$out/plugin"
cp "$ui/pkg/slipway/package.json" "$out/plugin/"
(cd "$out" && rm -f plugin/demo.html && find plugin -type f | sort >files.txt)
