#!/bin/sh
# Drives the console in headless Chromium. It needs Node 20, and chromium on PATH
# or named by $CHROMIUM. $EBB is the program to test; without it one is built.
set -eu
cd "$(dirname "$0")"
if [ -z "${EBB:-}" ]; then
	export EBB="$PWD/../.cache/ebb"
	go -C ../.. build -o "$EBB" ./cmd/ebb
fi
export CHROMIUM="${CHROMIUM:-$(command -v chromium || true)}"
[ -n "$CHROMIUM" ] || { echo "there is no chromium on PATH; install it, or set CHROMIUM" >&2; exit 1; }
[ -d node_modules ] || npm ci --no-audit --no-fund
exec node --test-reporter=spec console.test.js
