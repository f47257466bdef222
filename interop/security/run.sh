#!/bin/sh
# Runs the commands of docs/security.md, and secures a cluster and replaces its keys under traffic.
# Then it runs Kafka's Java tools and kcat against a secured node.
# $EBB is the program, and $KAFKA_LIBS holds Kafka's jars.
set -eu
ebb=$(realpath "${EBB:?the path of ebb}") libs=$(realpath "${KAFKA_LIBS:?the directory of the Kafka jars}")
(cd "$(dirname "$0")/../.." && EBBTEST_BINARY=$ebb go test ./e2e/lifecycle -count 1 -run 'SecurityPage|AllItsKeys' -security)
dir=$(mktemp -d) node=
trap '[ -z "$node" ] || { kill "$node"; wait "$node"; } || true; rm -rf "$dir"' EXIT
trap 'exit 130' INT TERM
cd "$dir"

fail() { echo "FAIL: $*" >&2; tail -n 20 out err node.log >&2; exit 1; }
# passes WHAT PATTERN COMMAND... needs exit code 0 and the pattern on stdout.
passes() {
	what=$1 pattern=$2; shift 2
	timeout 300 "$@" >out 2>err && { [ -z "$pattern" ] || grep -Eq "$pattern" out; } || fail "$what"
	echo "ok: $what"
}
# refused WHAT PATTERN COMMAND... goes by the message, since some tools exit 0 after an error.
refused() {
	what=$1 pattern=$2; shift 2
	timeout 300 "$@" >out 2>err || true
	grep -Eq "$pattern" out err || fail "$what"
	echo "ok: $what"
}
# login FILE MECHANISM USER PASSWORD writes FILE.java and FILE.kcat.
login() {
	module=scram.Scram
	[ "$2" != PLAIN ] || module=plain.Plain
	printf '%s\n' security.protocol=SASL_SSL "sasl.mechanism=$2" ssl.truststore.type=PEM ssl.truststore.location=cert.pem \
		"sasl.jaas.config=org.apache.kafka.common.security.${module}LoginModule required username=\"$3\" password=\"$4\";" >"$1.java"
	printf '%s\n' security.protocol=SASL_SSL "sasl.mechanism=$2" ssl.ca.location=cert.pem "sasl.username=$3" "sasl.password=$4" >"$1.kcat"
}

openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=ebb -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem 2>err
openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=clients -keyout clients.key -out clients.pem 2>err
openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /O=Example/CN=shop -CA clients.pem -CAkey clients.key -keyout shop.key -out shop.pem 2>err
EBB_CLUSTER_SECRET=$(openssl rand -hex 32) EBB_ADMIN_PASSWORD=first-secret \
	"$ebb" serve --listen 127.0.0.1:0 --tls-cert cert.pem --tls-key key.pem --tls-ca cert.pem --client-ca clients.pem --log-level debug 2>node.log &
node=$!
timeout 60 sh -c 'until grep -qs msg=serving node.log; do sleep 0.1; done' || fail "the node starts"
address=$(sed -n 's/.*msg=serving.* address=\([^ ]*\).*/\1/p' node.log)

printf '%s\n' "-cp \"$libs/$(cd "$libs" && echo *.jar | sed "s| |:$libs/|g")\"" -XX:TieredStopAtLevel=1 -XX:+UseSerialGC >java.args
tools=org.apache.kafka.tools
configs="java @java.args $tools.ConfigCommand --bootstrap-server $address --command-config admin.java --entity-type users"
acls="java @java.args $tools.AclCommand --bootstrap-server $address --command-config"
produce="java @java.args $tools.ConsoleProducer --bootstrap-server $address --command-config"
consume="java @java.args $tools.consumer.ConsoleConsumer --bootstrap-server $address --from-beginning --max-messages 1 --command-config"
kcat="kcat -b $address -m 60 -F"

login admin SCRAM-SHA-512 admin first-secret
login plain PLAIN shop shop-secret
login sha256 SCRAM-SHA-256 shop shop-secret
login sha512 SCRAM-SHA-512 shop shop-secret
login wrong SCRAM-SHA-256 shop wrong-secret
cat shop.key shop.pem >shop.both
printf '%s\n' security.protocol=SSL ssl.truststore.type=PEM ssl.truststore.location=cert.pem \
	ssl.keystore.type=PEM ssl.keystore.location=shop.both >certified.java
printf '%s\n' security.protocol=SSL ssl.ca.location=cert.pem ssl.certificate.location=shop.pem ssl.key.location=shop.key >certified.kcat
echo from-java >java.txt
echo from-kcat >kcat.txt

passes "kafka-configs creates a user" Completed $configs --entity-name shop --alter \
	--add-config 'SCRAM-SHA-256=[iterations=8192,password=shop-secret],SCRAM-SHA-512=[password=shop-secret]'
passes "kafka-configs shows users" "'shop'.*SCRAM-SHA-256=iterations=8192" $configs --describe
passes "kafka-acls adds" "" $acls admin.java --add --allow-principal User:shop --producer --consumer \
	--topic orders --group shop --resource-pattern-type prefixed
passes "kafka-acls lists by match" "User:shop.*WRITE" $acls admin.java --list --topic orders.eu --resource-pattern-type match
refused "kafka-acls needs rights" ClusterAuthorizationException $acls sha256.java --list

passes "Java produces with SCRAM-SHA-256" "" $produce sha256.java --topic orders.eu <java.txt
passes "Java consumes in a group with PLAIN" from-java $consume plain.java --topic orders.eu --group shop.java
refused "Java is kept out of a group" GroupAuthorizationException $consume sha512.java --topic orders.eu --group other
refused "Java is told of a wrong password" "SaslAuthenticationException" $acls wrong.java --list

passes "kcat produces with SCRAM-SHA-512" "" $kcat sha512.kcat -P -t orders.eu <kcat.txt
passes "kcat consumes with PLAIN" from-kcat $kcat plain.kcat -C -t orders.eu -e
passes "kcat consumes in a group with SCRAM-SHA-256" from-java $kcat sha256.kcat -G shop.kcat -X auto.offset.reset=earliest -c 1 orders.eu
refused "kcat is kept out of a topic" "Topic authorization failed" $kcat sha512.kcat -P -t ledger <kcat.txt
refused "kcat is told of a wrong password" "wrong user name or password" $kcat wrong.kcat -C -t orders.eu -e -m 5

passes "Java consumes with a certificate" from-java $consume certified.java --topic orders.eu --group shop.certified
passes "kcat consumes with a certificate" from-kcat $kcat certified.kcat -C -t orders.eu -e
refused "a certificate has only its user's rights" "Topic authorization failed" $kcat certified.kcat -P -t ledger <kcat.txt

passes "kafka-acls removes" "" $acls admin.java --remove --force --topic orders --resource-pattern-type prefixed
refused "kcat has lost the topic" "Topic authorization failed" $kcat plain.kcat -C -t orders.eu -e
passes "kafka-configs deletes a user" Completed $configs --entity-name shop --alter --delete-config SCRAM-SHA-256,SCRAM-SHA-512
refused "the user is gone" "wrong user name or password" $kcat plain.kcat -C -t orders.eu -e -m 5

passes "the audit trail names the tool's user" "user=admin .*action=\"remove ACL\" subject=shop" cat node.log
if grep -E '(first|shop|wrong)-secret' node.log; then fail "the log holds a password"; fi
echo PASS
