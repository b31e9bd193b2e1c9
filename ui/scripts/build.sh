#!/usr/bin/env bash
# Builds the package in the folder $1 as the library $2, into dist-pkg/$2, the way that Rancher's build-pkg does.
set -euo pipefail
ui=$(cd "$(dirname "$0")/.." && pwd)
cd "$ui/$1"
ln -sfn "$ui/node_modules/@rancher/shell" .shell
trap 'rm -f .shell' EXIT
"$ui/node_modules/.bin/vue-cli-service" build --silent --target lib --formats umd-min --name "$2" --filename "$2" --dest "$ui/dist-pkg/$2" index.[jt]s
