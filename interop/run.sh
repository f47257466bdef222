#!/bin/sh
# Runs stock Kafka clients and tools against ebb. With no arguments it runs every case.
# For "planned", "crash" and "transactions", ONLY names some of the clients. For "planned", ROUNDS is 1
# unless it is set, and BROKER=kafka runs it on Apache Kafka. Logs go to .cache/logs.
set -eu
cases="planned crash codecs tools streams transactions differential franz security"
for name; do
	case " $cases " in
	*" $name "*) ;;
	*) printf 'no case is called "%s"\nusage: %s [CASE...]\ncases: %s\n' "$name" "$0" "$cases" >&2; exit 2 ;;
	esac
done
cd "$(dirname "$0")"
export CASES="${*:-$cases}" CLIENTS="$PWD/.cache" EBB="$PWD/.cache/ebb" KAFKA_LIBS="$PWD/.cache/kafka"
./install.sh "$CLIENTS"
# For the suites that look for kcat by name.
PATH=$CLIENTS/kcat/usr/bin:$PATH
LD_LIBRARY_PATH=$(echo "$CLIENTS"/kcat/usr/lib/*-linux-*)${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export LD_LIBRARY_PATH

failed=
go test -count=1 -timeout "$((15 + 10 * ${ROUNDS:-1}))m" -v . || failed=clients
for suite in differential franz security; do
	case " $CASES " in
	*" $suite "*) "$suite/run.sh" || failed="$failed $suite" ;;
	esac
done
[ -z "$failed" ] || { echo "failed: $failed" >&2; exit 1; }
