#!/usr/bin/env bash
# Makes sure that the node on PATH is 24 or later, by installing one into the folder $1 if need be.
set -euo pipefail
if node -e 'process.exit(parseInt(process.versions.node) >= 24 ? 0 : 1)' 2>/dev/null; then
  exit
fi
if ! command -v micromamba >/dev/null; then
  echo "The Rancher extension needs Node 24 or later. Put it on PATH, or install micromamba so that make can fetch it." >&2
  exit 1
fi
micromamba create --quiet --yes --prefix "$1" --channel conda-forge 'nodejs=24.*'
