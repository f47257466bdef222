#!/bin/sh
# Takes deploy/ebb.service through a start, a reload, a crash and a stop, under a systemd in a container without a network.
# It needs Go, Podman and root. The argument names an image that has systemd and kill, and EBB a program in place of a new build.
set -eux
cd "$(dirname "$0")/../.."
dir=$(mktemp -d)
# The unit's sandbox needs the right to mount.
machine=$(podman run -d --systemd always --cap-add SYS_ADMIN --network none "$1" /lib/systemd/systemd)
trap 'podman rm -f -t 0 "$machine"; rm -rf "$dir"' EXIT
trap 'exit 1' INT TERM
inside() { podman exec "$machine" "$@"; }
unit() { inside systemctl show ebb --value -p "$1"; }
eventually() {
	for _ in $(seq 60); do
		if "$@"; then return; fi
		sleep 1
	done
	inside journalctl -u ebb -n 40
	return 1
}
# Each certificate is its own authority, so a client that trusts the new one refuses the old.
provide_certificate() {
	openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj /CN=ebb -addext subjectAltName=IP:127.0.0.1 \
		-keyout "$dir/etc/key.pem" -out "$dir/etc/cert.pem" 2>/dev/null
	cp "$dir/etc/cert.pem" "$dir/etc/ca.pem"
	chmod 600 "$dir"/etc/*
	chmod 644 "$dir/etc/ebb.yaml"
	podman cp "$dir/etc/." "$machine:/etc/ebb"
}
ebb() { inside ebb "$@" -b 127.0.0.1:9092 --tls-ca /etc/ebb/ca.pem --user admin --password-file /etc/ebb/admin.password; }
restarted() { [ "$(unit NRestarts)" = 1 ]; }

[ -n "${EBB:-}" ] || CGO_ENABLED=0 go build -o "$dir" ./cmd/ebb
podman cp "${EBB:-$dir/ebb}" "$machine:/usr/local/bin/ebb"
podman cp deploy/ebb.service "$machine:/etc/systemd/system/"
mkdir -m 755 "$dir/etc"
openssl rand -hex 32 >"$dir/etc/cluster.secret"
openssl rand -hex 16 >"$dir/etc/admin.password"
echo 'listen: 127.0.0.1:9092' >"$dir/etc/ebb.yaml"
provide_certificate

eventually inside systemctl enable --now ebb
eventually ebb status
ebb topic create orders
pid=$(unit MainPID)
[ "$(inside stat -c %u "/proc/$pid")" != 0 ]
[ "$(inside stat -c %a /run/ebb)" = 700 ]

provide_certificate
inside systemctl reload ebb
eventually ebb status
[ "$(unit MainPID)" = "$pid" ]

inside kill -KILL "$pid"
eventually restarted
eventually ebb topic describe orders

inside systemctl stop ebb
[ "$(unit Result)" = success ]
inside test ! -e /run/ebb
