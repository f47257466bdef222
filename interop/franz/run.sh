#!/bin/sh
# Runs franz-go's own integration tests, from the module cache, against three ebb nodes.
# KGO_TEST_RECORDS sizes the longest of them. Arguments go to `go test`.
set -eu
: "${EBB:?set EBB to the ebb binary}"
EBB=$(realpath "$EBB")
export EBB KGO_TEST_RECORDS="${KGO_TEST_RECORDS:-100000}"
cd "$(dirname "$0")"
exec go test -tags franz -count=1 -timeout 20m -v "$@"
