package interop

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// kafkaSettings are for every process. The offsets topic has as many partitions as ebb's, and the cleaner's buffer fits a small heap.
const kafkaSettings = `controller.listener.names=CONTROLLER
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
default.replication.factor=3
min.insync.replicas=2
offsets.topic.replication.factor=3
offsets.topic.num.partitions=8
log.cleaner.dedupe.buffer.size=16777216
`

// kafkaOperator runs Apache Kafka with care. The controller is a process of its own that is never
// stopped, so Kafka is spared the elections that ebb's quorum goes through.
type kafkaOperator struct {
	*cluster
	undo kadm.AlterPartitionAssignmentsReq // puts back what the last drain moved
}

func newKafka(t *testing.T) *kafkaOperator {
	const controller = nodes + 1
	addrs := freeAddresses(t, controller)
	k := &kafkaOperator{cluster: planCluster(t, addrs[:nodes])}
	properties := func(id int32) string { return filepath.Join(k.dir, fmt.Sprint(id, ".properties")) }
	k.command = func(id int32) []string { return java("kafka.Kafka", properties(id)) }
	for id := int32(controller); id >= 1; id-- {
		role, listener := "broker", "PLAINTEXT"
		if id == controller {
			role, listener = "controller", "CONTROLLER"
		}
		own := fmt.Sprintf("node.id=%d\nprocess.roles=%s\nlisteners=%s://%s\ncontroller.quorum.voters=%d@%s\nlog.dirs=%s\n",
			id, role, listener, addrs[id-1], controller, addrs[controller-1], filepath.Join(k.dir, fmt.Sprint(id)))
		if err := os.WriteFile(properties(id), []byte(kafkaSettings+own), 0o600); err != nil {
			t.Fatal(err)
		}
		run(t, "", java("kafka.tools.StorageTool", "format", "-t", "cGxhbm5lZC13b3JrLWViYg", "-c", properties(id))...)
		k.start(id)
	}
	k.awaitPartitions("the start", inSync)
	return k
}

func (k *kafkaOperator) drain(id int32) {
	var topics kadm.TopicDetails
	k.must("list the topics", func() (err error) {
		topics, err = k.admin.ListTopicsWithInternal(k.t.Context())
		return cmp.Or(err, topics.Error())
	})
	var plan kadm.AlterPartitionAssignmentsReq
	k.undo = nil
	topics.EachPartition(func(p kadm.PartitionDetail) {
		at := slices.Index(p.Replicas, id)
		for spare := range k.addrs {
			if at >= 0 && !slices.Contains(p.Replicas, spare) {
				plan.Assign(p.Topic, p.Partition, slices.Replace(slices.Clone(p.Replicas), at, at+1, spare))
				k.undo.Assign(p.Topic, p.Partition, p.Replicas)
			}
		}
	})
	k.reassign(plan)
}

func (k *kafkaOperator) stop(id int32) {
	// A JVM that obeys SIGTERM exits with 143, so the code tells nothing.
	err := k.nodes[id].terminate()
	if k.nodes[id].running() {
		k.t.Fatalf("node %d did not stop: %v", id, err)
	}
}

func (k *kafkaOperator) restore(id int32) {
	k.start(id)
	k.awaitPartitions("the node's return", inSync)
}

func (k *kafkaOperator) rebalance() {
	k.reassign(k.undo)
	k.electPreferred()
}

// resume gives the node its leaderships back, which Kafka would otherwise do only every five minutes.
func (k *kafkaOperator) resume(id int32) {
	k.restore(id)
	k.electPreferred()
}

func (k *kafkaOperator) reassign(plan kadm.AlterPartitionAssignmentsReq) {
	k.must("reassign", func() error {
		answers, err := k.admin.AlterPartitionAssignments(k.t.Context(), plan)
		return cmp.Or(err, answers.Error())
	})
	k.awaitPartitions("the reassignment", func(topic string, p kmsg.MetadataResponseTopicPartition) bool {
		want, moves := plan[topic][p.Partition]
		return inSync(topic, p) && (!moves || slices.Equal(p.Replicas, want))
	})
}

func (k *kafkaOperator) electPreferred() {
	k.must("elect the preferred leaders", func() error {
		results, err := k.admin.ElectLeaders(k.t.Context(), kadm.ElectPreferredReplica, nil)
		for _, topic := range results {
			for _, result := range topic {
				if !errors.Is(result.Err, kerr.ElectionNotNeeded) {
					err = cmp.Or(err, result.Err)
				}
			}
		}
		return err
	})
	k.awaitPartitions("the election", func(_ string, p kmsg.MetadataResponseTopicPartition) bool { return p.Leader == p.Replicas[0] })
}

func inSync(_ string, p kmsg.MetadataResponseTopicPartition) bool {
	return len(p.ISR) == len(p.Replicas)
}

// awaitPartitions waits until every broker lists all brokers, and only good partitions. One alone might be behind.
func (k *kafkaOperator) awaitPartitions(what string, good func(topic string, p kmsg.MetadataResponseTopicPartition) bool) {
	k.must("wait for "+what, func() error {
		for _, broker := range k.client.SeedBrokers() {
			metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(k.t.Context(), broker)
			if err != nil {
				return err
			}
			if len(metadata.Brokers) < nodes {
				return fmt.Errorf("%d brokers are up", len(metadata.Brokers))
			}
			for _, topic := range metadata.Topics {
				for _, p := range topic.Partitions {
					if !good(*topic.Topic, p) {
						return fmt.Errorf("%s/%d has the leader %d, and of %v has %v in sync", *topic.Topic, p.Partition, p.Leader, p.Replicas, p.ISR)
					}
				}
			}
		}
		return nil
	})
}
