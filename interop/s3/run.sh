#!/bin/sh
# Runs the tests of shared storage and backups against a real SeaweedFS on loopback. WEED names
# its program; without that, micromamba installs it. Arguments go to `go test`.
set -eu
cd "$(dirname "$0")/../.."
if [ -z "${WEED:-}" ]; then
	WEED=$PWD/interop/.cache/seaweedfs/bin/weed
	[ -x "$WEED" ] || micromamba create -q -y -p "$PWD/interop/.cache/seaweedfs" -c conda-forge seaweedfs=4.18
fi
# The server takes this port and the seven above it.
port=${EBBTEST_S3_PORT:-11330}
dir=$(mktemp -d)
cat >"$dir/s3.json" <<JSON
{"identities": [{"name": "ebb", "actions": ["Admin", "Read", "Write", "List"],
  "credentials": [{"accessKey": "ebb-test", "secretKey": "ebb-test-secret"}]}]}
JSON
"$WEED" server -dir "$dir" -ip 127.0.0.1 -ip.bind 127.0.0.1 -master.telemetry=false \
	-s3 -s3.config "$dir/s3.json" -s3.ip.bind 127.0.0.1 -s3.port.iceberg 0 \
	-s3.localSocket "$dir/s3.sock" -filer.localSocket "$dir/filer.sock" \
	-master.volumeSizeLimitMB 64 -volume.max 32 \
	-s3.port "$port" -s3.port.grpc $((port + 1)) -master.port $((port + 2)) -master.port.grpc $((port + 3)) \
	-volume.port $((port + 4)) -volume.port.grpc $((port + 5)) -filer.port $((port + 6)) -filer.port.grpc $((port + 7)) \
	>"$dir/log" 2>&1 &
server=$!
trap 'kill -9 $server 2>/dev/null || true; wait $server 2>/dev/null || true; rm -rf "$dir"' EXIT
trap 'exit 1' INT TERM

put() {
	curl -fs -m 10 -o /dev/null --noproxy '*' --aws-sigv4 aws:amz:us-east-1:s3 -u ebb-test:ebb-test-secret \
		-H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' -X PUT -H 'Content-Type: text/plain' -d "$2" "http://127.0.0.1:$port/$1"
}
# A first write has the server make seven volumes for the bucket. It may get
# through before they are made, but later ones stall until then, for up to 15 s.
tries=0
until put ebb '' || true; put ebb/ready yes && [ "$(find "$dir" -name 'ebb_*.dat' | wc -l)" -ge 7 ]; do
	tries=$((tries + 1))
	if [ $tries -gt 120 ] || ! kill -0 $server; then
		tail -n 40 "$dir/log"
		echo "SeaweedFS did not start" >&2
		exit 1
	fi
	sleep 1
done
EBBTEST_S3_PORT=$port go test -count=1 "$@" ./replication/tier ./e2e/sharedstore ./e2e/backups
