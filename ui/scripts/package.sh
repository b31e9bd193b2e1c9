#!/usr/bin/env bash
# Lays the built extension $1 out in the folder $2 as Rancher downloads it, with a UIPlugin that points to the address $3.
set -euo pipefail
ui=$(cd "$(dirname "$0")/.." && pwd)
name=$1 out=$2 url=${3%/}

rm -rf "${out:?}/$name"
mkdir -p "$out/$name"
cp -R "$ui/dist-pkg/$name" "$out/$name/plugin"
cp "$ui/pkg/slipway/package.json" "$out/$name/plugin/"
node "$ui/node_modules/@rancher/shell/scripts/pkgfile.js" "$out/$name/plugin/package.json" >/dev/null
(cd "$out/$name" && rm -f plugin/demo.html && find plugin -type f | sort >files.txt)
tar -czf "$out/$name.tgz" -C "$out" "$name"

cat >"$out/uiplugin.yaml" <<YAML
apiVersion: catalog.cattle.io/v1
kind: UIPlugin
metadata: {name: slipway, namespace: cattle-ui-plugin-system}
spec:
  plugin:
    name: slipway
    version: ${name#slipway-}
    endpoint: "$url/$name"
    metadata: $(node -p "JSON.stringify(require('$ui/pkg/slipway/package.json').rancher.annotations)")
YAML
echo "Serve $out at $url, then apply $out/uiplugin.yaml to Rancher's local cluster."
