#!/bin/sh
# Drives the console in headless Chromium. It needs Node 20, openssl, and chromium on PATH
# or named by $CHROMIUM. $EBB is the program to test; without it one is built.
# $PATIENCE_MS is how long a test waits for the page, 90 s by default.
set -eu
cd "$(dirname "$0")"
if [ -z "${EBB:-}" ]; then
	export EBB="$PWD/../.cache/ebb"
	go -C ../.. build -o "$EBB" ./cmd/ebb
fi
export CHROMIUM="${CHROMIUM:-$(command -v chromium || true)}"
[ -n "$CHROMIUM" ] || { echo "there is no chromium on PATH; install it, or set CHROMIUM" >&2; exit 1; }
[ -d node_modules ] || npm ci --no-audit --no-fund
# Each file has a cluster and a browser of its own, and mostly waits, so they run side by side.
exec node --test --test-concurrency=2 --test-reporter=spec ./*.test.js
