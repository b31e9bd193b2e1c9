#!/usr/bin/env bash
# Fails if "make generate" changes any file. Uncommitted work does not count against it.
set -euo pipefail
cd "$(dirname "$0")/.."

checksums() { git ls-files -z --cached --others --exclude-standard | sort -zu | xargs -0 cksum 2>/dev/null || true; }

before=$(checksums)
make --no-print-directory --silent generate
if ! changes=$(diff <(echo "$before") <(checksums)); then
  echo 'Generated files were out of date. "make generate" has rewritten these; commit them:' >&2
  awk '/^[<>]/ {print "  " $4}' <<<"$changes" | sort -u >&2
  exit 1
fi
