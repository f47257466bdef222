#!/bin/sh
# Puts the jars of Apache Kafka's broker, clients, tools, Streams and Connect into DIR, or those that another POM beside this script lists.
set -eu
[ $# -eq 1 ] || [ $# -eq 2 ] || { echo "usage: $0 DIR [POM]" >&2; exit 2; }
pom=$(cd "$(dirname "$0")" && pwd)/${2:-pom.xml}
mkdir -p "$1"
dir=$(cd "$1" && pwd)

# The copy of the pom is made last, so it marks a complete set of these versions.
cmp -s "$pom" "$dir/pom.xml" && exit 0
rm -f "$dir"/*.jar
mvn -q -B -f "$pom" dependency:copy-dependencies -DoutputDirectory="$dir"
cp "$pom" "$dir/pom.xml"
