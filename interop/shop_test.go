package interop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// This file is the Kafka that TestMovingFromKafka leaves, and the shop that uses it.

const (
	kafkaPassword = "kafka-secret"
	ebbPassword   = "ebb-secret"
	shopPassword  = "shop-secret"
)

// securedKafkaSettings take three addresses and a directory. The last three lines are defaults that topics only inherit.
const securedKafkaSettings = `node.id=1
process.roles=broker,controller
listeners=CLIENT://%[1]s,BROKER://%[2]s,CONTROLLER://%[3]s
listener.security.protocol.map=CLIENT:SASL_PLAINTEXT,BROKER:PLAINTEXT,CONTROLLER:PLAINTEXT
inter.broker.listener.name=BROKER
controller.listener.names=CONTROLLER
controller.quorum.voters=1@%[3]s
log.dirs=%[4]s
sasl.enabled.mechanisms=SCRAM-SHA-512
listener.name.client.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:admin;User:ANONYMOUS
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
log.cleaner.dedupe.buffer.size=16777216
log.retention.hours=720
message.max.bytes=3000000
log.message.timestamp.before.max.ms=2592000000
`

func as(user, password string) kgo.Opt {
	return kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha512Mechanism())
}

// newSecuredPair starts one broker of Kafka and a cluster of ebb, which both demand logins and apply ACLs.
func newSecuredPair(t *testing.T) (kafka, ebb *cluster) {
	addrs := freeAddresses(t, 3)
	kafka = planCluster(t, addrs[:1], as("admin", kafkaPassword))
	ebb = planCluster(t, freeAddresses(t, nodes), as("admin", ebbPassword))

	settings := file(t, fmt.Sprintf(securedKafkaSettings, addrs[0], addrs[1], addrs[2], filepath.Join(kafka.dir, "data")))
	run(t, "", java("kafka.tools.StorageTool", "format", "-t", "bW92aW5nLWZyb20ta2Fmaw", "-c", settings,
		"--add-scram", "SCRAM-SHA-512=[name=admin,password="+kafkaPassword+"]",
		"--add-scram", "SCRAM-SHA-512=[name=shop,password="+shopPassword+"]")...)
	if _, err := launch(t, kafka.logs.file("kafka"), java("kafka.Kafka", settings)...); err != nil {
		t.Fatal(err)
	}

	password := file(t, ebbPassword)
	ebb.flags = []string{"--user", "admin", "--password-file", password}
	ebb.startEbb("--cluster-secret-file", file(t, "a secret of sixteen bytes or more"), "--admin-password-file", password)
	kafka.must("start Kafka", func() error {
		time.Sleep(askEvery)
		brokers, err := kafka.admin.ListBrokers(t.Context())
		if err == nil && len(brokers) == 0 {
			return errors.New("it lists no broker")
		}
		return err
	})
	return kafka, ebb
}

// furnish gives Kafka what the guide warns of, and returns the orders that a consumer gets.
func furnish(kafka *cluster) []string {
	kafka.createWith("orders", partitions, "compression.type=lz4", "min.insync.replicas=1", "retention.bytes=1000000000")
	kafka.createWith("prices", 2, "cleanup.policy=compact", "min.compaction.lag.ms=86400000")
	kafka.createWith("stamped", 1, "message.timestamp.type=LogAppendTime")
	kafka.createWith("archive", 1, "unclean.leader.election.enable=true", "remote.log.delete.on.disable=true") // ebb refuses both.
	kafka.createWith("empty", 3)

	old := record("archive", strings.Repeat("large ", 300_000))
	old.Timestamp = time.Now().Add(-20 * 24 * time.Hour)
	tombstone := &kgo.Record{Topic: "prices", Key: []byte("tea")}
	kafka.write(old, record("prices", "tea"), record("prices", "milk"), tombstone, record("stamped", "once"))
	kafka.must("refuse old records from now on", func() error {
		strict := kadm.AlterConfig{Name: "message.timestamp.before.max.ms", Value: new("3600000")}
		altered, err := kafka.admin.AlterTopicConfigs(kafka.t.Context(), []kadm.AlterConfig{strict}, "archive")
		if err != nil {
			return err
		}
		return altered[0].Err
	})
	grant(kafka)

	transact(kafka, "aborted-", kgo.TryAbort)
	return transact(kafka, "committed-", kgo.TryCommit)
}

// grant gives ACLs of every form, and a quota.
func grant(kafka *cluster) {
	ctx := kafka.t.Context()
	literal := func() *kadm.ACLBuilder { return kadm.NewACLs().ResourcePatternType(kadm.ACLPatternLiteral) }
	all := []*kadm.ACLBuilder{
		literal().Allow("User:shop").Topics("orders").Operations(kadm.OpAll),
		literal().Allow("User:shop").Groups("*").Operations(kadm.OpRead),
		literal().Allow("User:shop").TransactionalIDs("shop-").Operations(kadm.OpWrite).ResourcePatternType(kadm.ACLPatternPrefixed),
		literal().Allow("User:shop").Clusters().Operations(kadm.OpIdempotentWrite),
		literal().Deny("User:*").DenyHosts("127.0.0.2").Groups("it's $(a), b c*").Operations(kadm.OpDelete),
	}
	for _, acl := range all {
		results, err := kafka.admin.CreateACLs(ctx, acl)
		for _, result := range results {
			err = cmp.Or(err, result.Err)
		}
		if err != nil {
			kafka.t.Fatal(err)
		}
	}
	kafka.must("wait until the broker has the ACLs", func() error {
		listed, err := kafka.acls()
		if err == nil && len(listed) < len(all) {
			return fmt.Errorf("it has %d", len(listed))
		}
		return err
	})
	quota := kadm.AlterClientQuotaEntry{
		Entity: kadm.ClientQuotaEntity{{Type: "user", Name: new("shop")}},
		Ops:    []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: 1 << 20}},
	}
	if _, err := kafka.admin.AlterClientQuotas(ctx, []kadm.AlterClientQuotaEntry{quota}); err != nil {
		kafka.t.Fatal(err)
	}
}

func (c *cluster) createWith(topic string, partitions int32, settings ...string) {
	c.t.Helper()
	values := map[string]*string{}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		values[name] = &value
	}
	_, err := c.admin.CreateTopic(c.t.Context(), partitions, -1, values, topic)
	if err == nil {
		_, err = c.ends(topic) // Kafka answers before its broker has the partitions.
	}
	if err != nil {
		c.t.Fatalf("create %s: %v", topic, err)
	}
}

func record(topic, value string) *kgo.Record {
	key := value[:min(len(value), 20)]
	return &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(value), Headers: []kgo.RecordHeader{{Key: "from", Value: []byte("shop")}}}
}

func (c *cluster) write(records ...*kgo.Record) {
	c.t.Helper()
	writer := c.mustConnect(kgo.ProducerBatchMaxBytes(2_000_000))
	defer writer.Close()
	if err := writer.ProduceSync(c.t.Context(), records...).FirstErr(); err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) mustConnect(options ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	client, err := c.newClient(options...)
	if err != nil {
		c.t.Fatal(err)
	}
	return client
}

// order writes orders to every partition in a transaction of the user shop, and returns them.
func (c *cluster) order(prefix string) []string { return transact(c, prefix, kgo.TryCommit) }

func transact(c *cluster, prefix string, end kgo.TransactionEndTry) []string {
	c.t.Helper()
	shop := c.mustConnect(as("shop", shopPassword), kgo.TransactionalID("shop-1"))
	defer shop.Close()
	values := numbered(prefix, 200)
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, record("orders", value))
	}
	ctx := c.t.Context()
	if err := cmp.Or(shop.BeginTransaction(), shop.ProduceSync(ctx, records...).FirstErr(), shop.EndTransaction(ctx, end)); err != nil {
		c.t.Fatal(err)
	}
	if end == kgo.TryCommit {
		c.must("wait for the markers", func() error {
			stored, err := c.committedValues("orders")
			return cmp.Or(err, includes(stored, values))
		})
	}
	return values
}

// mustRead wants the group to get just these orders.
func (c *cluster) mustRead(group string, want []string) {
	c.t.Helper()
	if err := eachOnce(c.readAsShop(group), want); err != nil {
		c.t.Fatalf("what %s read: %v", group, err)
	}
}

// readAsShop joins the group, reads orders to the end, commits and leaves. Every partition must have something new for it.
func (c *cluster) readAsShop(group string) []string {
	c.t.Helper()
	stored, _, err := c.readCommitted("orders")
	if err != nil {
		c.t.Fatal(err)
	}
	last := map[int32]int64{}
	for _, r := range stored {
		last[r.Partition] = r.Offset
	}
	shop := c.mustConnect(as("shop", shopPassword), kgo.ConsumerGroup(group), kgo.ConsumeTopics("orders"), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxWait(100*time.Millisecond))
	defer shop.Close()
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()
	var values []string
	for len(last) > 0 {
		fetches := shop.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			c.t.Fatalf("%s has not got the records at %v: %v", group, last, err)
		}
		for _, r := range fetches.Records() {
			values = append(values, string(r.Value))
			if r.Offset == last[r.Partition] {
				delete(last, r.Partition)
			}
		}
	}
	if err := shop.CommitUncommittedOffsets(ctx); err != nil {
		c.t.Fatal(err)
	}
	return values
}
