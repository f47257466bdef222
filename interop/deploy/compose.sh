#!/bin/sh
# Builds the image as "ebb", and takes deploy/compose.yaml through a restart and a drain. It needs Go, and the ports
# 9092 to 9095. ENGINE and COMPOSE name the programs, and arguments go to the build.
set -eux
cd "$(dirname "$0")/../.."
engine=${ENGINE:-docker}
# A project of its own keeps this run away from the volumes of a cluster that is in use.
compose() { ${COMPOSE:-docker compose} -p ebb-test -f deploy/compose.yaml "$@"; }

$engine build "$@" -f deploy/Dockerfile -t ebb .
version=$($engine run --rm --network none ebb version)
if [ -z "$(git status --porcelain)" ]; then
	case $version in *dirty* | *devel*) exit 1 ;; esac
fi

EBB_CLUSTER_SECRET=$(openssl rand -hex 32)
EBB_PASSWORD=$(openssl rand -hex 16)
export EBB_CLUSTER_SECRET EBB_PASSWORD EBB_USER=admin
dir=$(mktemp -d)
trap 'compose down --volumes --timeout 0; rm -rf "$dir"' EXIT
trap 'exit 1' INT TERM
go build -o "$dir" ./cmd/ebb
ebb() { timeout 180 "$dir/ebb" "$@" -b 127.0.0.1:9092; }
check_records() { [ "$(ebb consume orders -e | sort -n)" = "$(seq 2000)" ]; }

compose up -d
ebb status --wait --nodes 4
ebb topic create orders -p 8
seq 1000 | ebb produce orders
seq 1001 2000 | $engine run --rm -i --network ebb-test_default -e EBB_USER -e EBB_PASSWORD ebb produce orders -b ebb1:9192
check_records

# A node is the first process of its container, and must still heed SIGTERM.
compose stop ebb2
[ "$($engine inspect -f '{{.State.ExitCode}}' "$(compose ps -aq ebb2)")" = 0 ]

# New containers get other addresses, and find the records in the volumes.
compose down
compose up -d
ebb status --wait --nodes 4
ebb drain 4
check_records
