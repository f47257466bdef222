package drains_test

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/e2e/e2etest"
	"github.com/ebb/ebb/internal/record"
)

func TestBatchesThatAreResentToTheNewLeaderKeepTheirOffsets(t *testing.T) {
	r := start(t, testbed.Options{Nodes: 4})
	topic := e2etest.Topic(t, r.Cluster, workload.TopicSpec{Name: "orders", Assignment: [][]int32{{4}}})
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(int16(kmsg.Produce), 12) // the last that names topics
	kafka := r.kafka(kgo.MaxVersions(versions), kgo.ClientID("stubborn"))
	id, epoch, err := kafka.ProducerID(r.ctx)
	r.must(err)
	send := func(node, sequence int32) kmsg.ProduceResponseTopicPartition {
		producer := record.Producer{ID: id, Epoch: epoch, Sequence: sequence}
		batch := record.BuildFrom(producer, []record.Record{{Timestamp: time.Now().UnixMilli(), Value: []byte("v")}})
		request := &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{
			{Topic: "orders", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}},
		}}
		response, err := request.RequestWith(r.ctx, kafka.Broker(int(node)))
		r.must(err)
		return response.Topics[0].Partitions[0]
	}
	for sequence := range int32(8) {
		r.must(kerr.ErrorForCode(send(4, sequence).ErrorCode))
	}

	r.drain(api.JobOptions{})
	// A new connection is forwarded for long enough, however slowly the drain has ended.
	kafka = r.kafka(kgo.MaxVersions(versions), kgo.ClientID("stubborn"))
	// A drained node forwards, names the leader, and says who still talks to it.
	answer := send(4, 7)
	if leader := answer.CurrentLeader.LeaderID; answer.ErrorCode != 0 || answer.BaseOffset != 7 || leader < 1 || leader > 3 {
		t.Fatalf("the drained node answers %+v", answer)
	}
	r.wait(4, "the client to show", func(j api.Job) bool {
		return slices.ContainsFunc(j.Clients, func(c api.Client) bool { return c.ClientID == "stubborn" })
	})
	for sequence := int32(3); sequence <= 8; sequence++ {
		if got := send(answer.CurrentLeader.LeaderID, sequence); got.ErrorCode != 0 || got.BaseOffset != int64(sequence) {
			t.Errorf("batch %d gets %+v", sequence, got)
		}
	}
	if ends, err := topic.Ends(r.ctx); err != nil || ends[0] != 9 {
		t.Errorf("the log ends at %v, want 9: %v", ends, err)
	}
}

func TestAGroupFollowsItsCoordinatorAndItsCommitsNeverGoBack(t *testing.T) {
	r := start(t, testbed.Options{Nodes: 4})
	topic, admin := r.orders(), kadm.NewClient(r.kafka())
	var group string
	tries := 0
	r.until(func() error {
		tries++
		group = fmt.Sprint("readers-", tries)
		if found := admin.FindGroupCoordinators(r.ctx, group)[group]; found.Err != nil || found.NodeID != 4 {
			return fmt.Errorf("no group is coordinated by node 4: %+v", found)
		}
		return nil
	})
	traffic := e2etest.Traffic(t, topic, workload.Writes{Rate: 100, RecordSize: 100}, workload.Reads{Group: group, Members: 2})
	committed := map[int32]int64{}
	look := func() (sum int64) {
		offsets, err := admin.FetchOffsets(r.ctx, group)
		if errors.Is(err, kerr.GroupIDNotFound) && len(committed) == 0 {
			return 0
		}
		r.must(cmp.Or(err, offsets.Error()))
		for p := range int32(4) {
			at := offsets["orders"][p].At
			if at < committed[p] {
				t.Fatalf("the commit of partition %d went back from %d to %d", p, committed[p], at)
			}
			committed[p], sum = at, sum+at
		}
		return sum
	}
	commitsPass := func(mark int64) {
		r.until(func() error {
			if look() <= mark {
				return errors.New("the group does not commit")
			}
			return nil
		})
	}
	commitsPass(history / kib)
	r.steer(api.JobOptions{Rate: "8MiB/s"})
	r.wait(4, "the end", func(j api.Job) bool { look(); return j.SafeToStop })
	r.must(r.Node(4).Wipe())
	commitsPass(look())
	r.audit(traffic)
}

func TestAKeyThatIsDeletedWhileItsCopyStallsStaysDeleted(t *testing.T) {
	r := start(t, testbed.Options{Nodes: 4, Proxies: true})
	e2etest.Topic(t, r.Cluster, workload.TopicSpec{Name: "table", Assignment: [][]int32{{4}}, Configs: map[string]string{
		"cleanup.policy": "compact", "delete.retention.ms": "0", "min.cleanable.dirty.ratio": "0", "segment.bytes": "65536", "segment.ms": "100",
	}})
	kafka := r.kafka(kgo.DefaultProduceTopic("table"), kgo.ProducerBatchCompression(kgo.NoCompression()))
	put := func(key string, value []byte) {
		r.must(kafka.ProduceSync(r.ctx, &kgo.Record{Key: []byte(key), Value: value}).FirstErr())
	}
	keys := 0
	pad := func() {
		keys++
		put(fmt.Sprint("pad-", keys), make([]byte, 64*kib))
	}
	// latest is the last record of the key that a reader from the start sees.
	latest := func() (values int, last string) {
		for line := range strings.Lines(r.run(0, "consume table -e --json").Stdout) {
			if strings.Contains(line, `"doomed"`) {
				values, last = values+strings.Count(line, "alive"), line
			}
		}
		return values, last
	}
	put("doomed", []byte("alive"))
	for range history / 2 / (64 * kib) {
		pad()
	}
	if values, _ := latest(); values != 1 {
		t.Fatalf("the key has %d values", values)
	}
	r.steer(api.JobOptions{Rate: "64KiB/s"})
	r.until(func() error {
		status, err := r.Client().Status(r.ctx)
		if err == nil && !slices.ContainsFunc(status.Nodes, func(n api.Node) bool { return n.ID != 4 && n.Bytes > 0 }) {
			err = errors.New("the key is not copied yet")
		}
		return err
	})
	heal := r.Network.Stall(copies())
	put("doomed", nil)
	r.until(func() error {
		pad()
		if values, _ := latest(); values > 0 {
			return errors.New("the value is not compacted away")
		}
		return nil
	})
	heal()
	r.drain(api.JobOptions{Rate: "unlimited"})
	r.must(r.Node(4).Wipe())
	if _, last := latest(); strings.Contains(last, "alive") {
		t.Errorf("the key is back: %s", last)
	}
}
