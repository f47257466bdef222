package interop

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

// TestMovingFromKafka follows docs/moving-from-kafka.md there and back, and takes MirrorMaker 2 through a drain on the way.
func TestMovingFromKafka(t *testing.T) {
	only(t, "moving")
	kafka, ebb := newSecuredPair(t)
	history := furnish(kafka)
	kafka.mustRead("billing", history)
	kafka.mustRead("audit", history) // From here on it falls behind.
	g := openMovingGuide(kafka, ebb)

	ebb.announce("copy defaults, users, ACLs and quotas")
	g.next("EBB_CONFIG")
	g.next("defaults.txt")
	g.next("default-partitions")
	g.next("ebb user create")
	g.next("kafka-acls.sh")
	matches(t, "the list of quotas", g.next("producer_byte_rate"), `'shop'.*producer_byte_rate=1048576`)
	mustAgree(kafka, ebb, "ACLs", (*cluster).acls)
	mustAgree(kafka, ebb, "quotas", (*cluster).quotas)

	ebb.announce("mirror")
	g.next("forth.properties")
	ebb.must("wait for the first positions", func() error { return ebb.hasPositions("audit") })
	live := mirrorThroughADrain(kafka, ebb)

	ebb.announce("cut over")
	kafka.mustRead("billing", live)
	g.next("list $kafka")
	g.repeat("echo copied", `^copied$`, `^billing\s.*\s0\s+classic$`, `^audit\s`)
	g.mustFindNoError("forth.log")
	g.next("cut-over.txt")
	mustAgree(kafka, ebb, "settings", (*cluster).settings)
	mustAgree(kafka, ebb, "records", (*cluster).contents)
	mustHaveMovedOffsets(kafka, ebb)
	onEbb := ebb.order("on-ebb-")
	ebb.mustRead("billing", onEbb)
	if err := includes(ebb.readAsShop("audit"), slices.Concat(live, onEbb)); err != nil {
		t.Errorf("the group that was behind: %v", err)
	}

	ebb.announce("go back")
	ebb.createWith("refunds", 2, "retention.ms=-1")
	ebb.write(record("refunds", "first"))
	g.next("back.properties")
	g.next("list $ebb")
	g.repeat("echo copied", `^copied$`, fmt.Sprintf(`(^billing\s+orders\s+\d\s+\d+\s+\d+\s+0\s.*\n){%d}`, partitions))
	g.mustFindNoError("back.log")
	g.next("kill")
	g.mustBeOver()
	mustAgree(ebb, kafka, "settings", (*cluster).settings)
	mustAgree(ebb, kafka, "records", (*cluster).contents)
	kafka.mustRead("billing", kafka.order("back-on-kafka-"))
}

// openMovingGuide lays out the files that the guide asks its reader for. They stay beside the logs, with those of the mirrors.
// The properties have a broken line and no last line ending, as people's do.
func openMovingGuide(kafka, ebb *cluster) *guide {
	t, dir := ebb.t, filepath.Join(ebb.logs.dir, "guide")
	for side, password := range map[string]string{"kafka": kafkaPassword, "ebb": ebbPassword} {
		save(t, filepath.Join(dir, side+".password"), password+"\n")
		save(t, filepath.Join(dir, side+".properties"), "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=SCRAM-SHA-512\n"+
			"sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \\\nusername=\"admin\" password=\""+password+"\";")
	}
	save(t, filepath.Join(dir, "passwords", "shop"), shopPassword+"\n")
	return openGuide(t, ebb.logs.file("shell"), "../docs/moving-from-kafka.md", dir,
		"kafka-1:9092", kafka.brokers, "ebb-1:9092", ebb.addrs[1], "ebb-2:9092", ebb.addrs[2], "ebb-3:9092", ebb.addrs[3])
}

// mirrorThroughADrain drains and stops the coordinator of MirrorMaker's own group while orders come in, and returns those.
func mirrorThroughADrain(kafka, ebb *cluster) []string {
	orders := startFeed(kafka.t, "live-", func(value string) error {
		return kafka.client.ProduceSync(kafka.t.Context(), record("orders", value)).FirstErr()
	})
	mirrored := func() ([]string, error) { return ebb.committedValues("orders") }
	orders.advance(ebb, mirrored)
	drained := ebb.coordinator("kafka-mm2")
	ebb.must("before the drain", func() error { return ebb.leadsPartOf(drained, "orders") })

	began := time.Now()
	ebb.announce("drain node %d", drained)
	ebbOperator{ebb}.drain(drained)
	orders.advance(ebb, mirrored)
	ebb.announce("stop node %d", drained)
	ebbOperator{ebb}.stop(drained)
	orders.advance(ebb, mirrored)
	ebb.mustHaveUndisturbedTasks("mm2-status.kafka.internal", began)
	return orders.stop()
}

func (c *cluster) hasPositions(group string) error {
	time.Sleep(askEvery)
	offsets, err := c.admin.FetchOffsets(c.t.Context(), group)
	if err == nil && len(offsets["orders"]) < partitions {
		return fmt.Errorf("%s has a position in %d partitions", group, len(offsets["orders"]))
	}
	return err
}

// mustHaveMovedOffsets makes sure that positions which were copied as they are would not have passed.
func mustHaveMovedOffsets(kafka, ebb *cluster) {
	before, kafkaErr := kafka.ends("orders")
	after, ebbErr := ebb.ends("orders")
	if err := cmp.Or(kafkaErr, ebbErr); err != nil || maps.Equal(before, after) {
		ebb.t.Errorf("the ends are %v on Kafka and %v on ebb: %v", before, after, err)
	}
}

// mustAgree wants both clusters to list the same facts.
func mustAgree(from, to *cluster, what string, list func(*cluster) ([]string, error)) {
	from.t.Helper()
	want, fromErr := list(from)
	got, toErr := list(to)
	if err := cmp.Or(fromErr, toErr, eachOnce(got, want)); err != nil || len(want) == 0 {
		from.t.Fatalf("of %d %s: %v", len(want), what, err)
	}
}

// acls leaves out the one that makes ebb's admin.
func (c *cluster) acls() ([]string, error) {
	all := kadm.NewACLs().AnyResource().ResourcePatternType(kadm.ACLPatternAny).Allow().AllowHosts().Deny().DenyHosts().Operations()
	results, err := c.admin.DescribeACLs(c.t.Context(), all)
	var facts []string
	for _, result := range results {
		err = cmp.Or(err, result.Err)
		for _, acl := range result.Described {
			if acl.Principal != "User:admin" {
				facts = append(facts, fmt.Sprint(acl))
			}
		}
	}
	return facts, err
}

func (c *cluster) quotas() ([]string, error) {
	quotas, err := c.admin.DescribeClientQuotas(c.t.Context(), false, nil)
	var facts []string
	for _, quota := range quotas {
		facts = append(facts, fmt.Sprint(quota.Entity, quota.Values))
	}
	return facts, err
}

// usersTopics leaves out those of the brokers and of MirrorMaker.
func (c *cluster) usersTopics() (kadm.TopicDetails, error) {
	topics, err := c.admin.ListTopics(c.t.Context())
	maps.DeleteFunc(topics, func(name string, _ kadm.TopicDetail) bool {
		return strings.HasSuffix(name, "heartbeats") || strings.HasSuffix(name, ".internal")
	})
	return topics, cmp.Or(err, topics.Error())
}

// settings lists each topic's partition count, the values that decide what it keeps and takes, and the others that furnish gave it.
func (c *cluster) settings() ([]string, error) {
	topics, err := c.usersTopics()
	if err != nil {
		return nil, err
	}
	described, err := c.admin.DescribeTopicConfigs(c.t.Context(), topics.Names()...)
	deciding := []string{
		"cleanup.policy", "retention.ms", "retention.bytes", "delete.retention.ms", "max.message.bytes", "min.compaction.lag.ms", "max.compaction.lag.ms",
		"min.cleanable.dirty.ratio", "segment.ms", "message.timestamp.type", "message.timestamp.before.max.ms", "message.timestamp.after.max.ms",
	}
	var facts []string
	for _, topic := range described {
		err = cmp.Or(err, topic.Err)
		facts = append(facts, fmt.Sprintf("%s has %d partitions", topic.Name, len(topics[topic.Name].Partitions)))
		for _, setting := range topic.Configs {
			furnished := topic.Name == "orders" && slices.Contains([]string{"compression.type", "min.insync.replicas"}, setting.Key)
			if furnished || slices.Contains(deciding, setting.Key) {
				facts = append(facts, fmt.Sprintf("%s has %s=%s", topic.Name, setting.Key, setting.MaybeValue()))
			}
		}
	}
	return facts, err
}

// contents lists every committed record, with its place among those of its partition.
func (c *cluster) contents() ([]string, error) {
	topics, err := c.usersTopics()
	var facts []string
	for name := range topics {
		records, _, readErr := c.readCommitted(name)
		err = cmp.Or(err, readErr)
		places := map[int32]int{}
		for _, r := range records {
			places[r.Partition]++
			facts = append(facts, fmt.Sprintf("%s/%d #%d at %d: %q %v, null: %t, %s",
				name, r.Partition, places[r.Partition], r.Timestamp.UnixMilli(), r.Key, r.Headers, r.Value == nil, r.Value))
		}
	}
	return facts, err
}
