#!/bin/sh
# Runs stock Kafka clients and tools against ebb. With no arguments it runs every case.
# For "planned", "crash" and "transactions", ONLY names some of the clients. For "planned", ROUNDS is 1
# unless it is set, and BROKER=kafka runs it on Apache Kafka. Logs go to .cache/logs.
set -eu
cases="planned crash codecs tools streams connect moving transactions differential franz security"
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

failed=$CLIENTS/failed
: >"$failed"

# asked prints those of its arguments that are to run.
asked() {
	for name; do
		case " $CASES " in *" $name "*) printf '%s ' "$name" ;; esac
	done
}
# tests runs cases of the Go tests in this directory.
tests() {
	names=$(asked "$@")
	[ -z "$names" ] || CASES=$names go test -count=1 -timeout "$((15 + 10 * ${ROUNDS:-1}))m" -v . || echo "one of $names" >>"$failed"
}
# suites runs cases that have a directory of their own.
suites() {
	for suite in $(asked "$@"); do
		"$suite/run.sh" || echo "$suite" >>"$failed"
	done
}

# Two lanes run side by side. The cases of the first mostly wait for the clients' timers, and those of the second mostly start JVMs.
# They are a pipeline, so that Ctrl-C reaches both.
exec 3>&1
tests planned crash transactions >&3 | {
	tests codecs tools streams connect moving
	suites security
} >"$CLIENTS/second-lane.log" 2>&1
cat "$CLIENTS/second-lane.log"
suites differential franz
[ ! -s "$failed" ] || { sed 's/^/failed: /' "$failed" >&2; exit 1; }
