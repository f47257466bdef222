#!/bin/sh
# Sends the same requests to ebb and to Apache Kafka, and compares the answers.
# Arguments go to `go test`, as in `run.sh -v -run TestDifferential/Fetch`.
set -eu
: "${EBB:?set EBB to the ebb binary}"
: "${KAFKA_LIBS:?set KAFKA_LIBS to the directory that interop/kafka/fetch.sh filled}"
EBB=$(realpath "$EBB")
KAFKA_LIBS=$(realpath "$KAFKA_LIBS")
export EBB KAFKA_LIBS
cd "$(dirname "$0")"
exec go test -tags differential -count=1 -timeout 15m "$@"
