#!/bin/sh
# Builds ebb and installs every client under test into DIR, at pinned versions.
# Needs Go, a JDK 17 with Maven, Python 3, Node.js with npm, and Debian 12's apt; but not root.
set -eu
[ $# -eq 1 ] || { echo "usage: $0 DIR" >&2; exit 2; }
mkdir -p "$1"
cache=$(cd "$1" && pwd)
cd "$(dirname "$0")"

(cd .. && go build -o "$cache/ebb" ./cmd/ebb)
go build -o "$cache/go-client" ./clients/go

kafka/fetch.sh "$cache/kafka"
kafka/fetch.sh "$cache/mirror" mirror.xml
[ -f "$cache/kafka-3.8/kafka-clients-3.8.1.jar" ] ||
	mvn -q -B dependency:copy -Dartifact=org.apache.kafka:kafka-clients:3.8.1 -DoutputDirectory="$cache/kafka-3.8"
javac -proc:none -cp "$cache/kafka/*" -d "$cache/java" clients/java/*.java
cp -R clients/java/log4j2.properties clients/java/META-INF "$cache/java"

[ -x "$cache/python/bin/pip" ] || python3 -m venv "$cache/python"
"$cache/python/bin/pip" install -q --disable-pip-version-check -r clients/python/requirements.txt

mkdir -p "$cache/node"
cp clients/node/* "$cache/node"
npm install --prefix "$cache/node" --silent --no-audit --no-fund --no-package-lock --ignore-scripts

# apt keeps its lists here and only downloads: kcat, and those of its libraries that the machine lacks.
if [ ! -x "$cache/kcat/usr/bin/kcat" ]; then
	mkdir -p "$cache/apt/lists/partial" "$cache/apt/archives/partial"
	set -- -qq -o Dir::State::Lists="$cache/apt/lists" -o Dir::Cache="$cache/apt" -o Debug::NoLocking=1
	apt-get "$@" update
	apt-get "$@" install -y --download-only --reinstall --no-install-recommends 'kcat=1.7.1-*' 'librdkafka1=2.0.2-*'
	for deb in "$cache"/apt/archives/*.deb; do dpkg -x "$deb" "$cache/apt/root"; done
	mv "$cache/apt/root" "$cache/kcat"
	rm -r "$cache/apt"
fi
