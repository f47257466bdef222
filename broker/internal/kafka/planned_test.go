package kafka_test

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker"
	"github.com/ebb/ebb/broker/internal/kafka/kafkatest"
	"github.com/ebb/ebb/broker/internal/kafka/moveon"
	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/record"
)

// planned is a secured cluster of three. Its topic has one partition, which node 2 leads at first.
type planned struct {
	t       *testing.T
	configs map[int32]broker.Config
	nodes   map[int32]*broker.Node
	admin   *client.Client
	// watcher is a connection to node 1, which never stops.
	watcher *kafkatest.Conn
	topic   kafkatest.Topic
}

func newPlanned(t *testing.T) *planned {
	t.Parallel()
	p := &planned{t: t, configs: map[int32]broker.Config{}, nodes: map[int32]*broker.Node{}}
	var join []string
	for id := int32(1); id <= 3; id++ {
		p.configs[id] = broker.Config{
			DataDir: t.TempDir(), Listen: "127.0.0.1:0", Join: join, Rack: rackOf(id), Logger: slog.New(slog.DiscardHandler),
			Security: broker.Security{ClusterSecret: password, AdminPassword: password},
		}
		p.start(id)
		join = []string{p.nodes[1].Addr()}
	}
	var err error
	p.admin, err = client.New(client.Config{Brokers: join, User: "admin", Password: password})
	noError(t, err)
	t.Cleanup(p.admin.Close)
	p.watcher = p.dial(1, "admin")
	// A leader stamps such batches before it finds that it must hold them.
	settings := map[string]string{"min.insync.replicas": "1", "message.timestamp.type": "LogAppendTime"}
	p.topic = p.watcher.Create("t", settings, []int32{2, 3, 1})
	return p
}

func rackOf(node int32) string { return "rack" + strconv.Itoa(int(node)) }

func (p *planned) start(id int32) {
	node, err := broker.Start(p.t.Context(), p.configs[id])
	noError(p.t, err)
	p.t.Cleanup(func() { node.Close() })
	p.nodes[id] = node
}

func (p *planned) dial(id int32, user string) *kafkatest.Conn {
	return loggedInAs(kafkatest.Dial(p.t, p.nodes[id].Addr()), user)
}

func (p *planned) maintain(id int32, on bool) {
	_, err := p.admin.SetMaintenance(p.t.Context(), id, on)
	noError(p.t, err)
}

func (p *planned) leader() int32 { return p.watcher.Describe("t").Partitions[0].Leader }

func (p *planned) listed(id int32) bool {
	brokers := kafkatest.Ask[*kmsg.MetadataResponse](p.watcher, &kmsg.MetadataRequest{Version: 13}).Brokers
	return slices.ContainsFunc(brokers, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == id })
}

// write returns the answer to one batch without a producer.
func (p *planned) write(c *kafkatest.Conn) kmsg.ProduceResponseTopicPartition {
	return c.Produce(p.topic.Produce(0, kafkatest.BatchOf(1)))
}

func TestPipelinedBatchesKeepTheirOrderThroughHandovers(t *testing.T) {
	p := newPlanned(t)
	c := p.dial(2, "admin")
	var next int64
	writeUntil := func(leader int32) {
		for done := false; !done; {
			done = p.leader() == leader
			acks := []int16{-1, -1, 0, 1, -1}
			var sent []*kmsg.ProduceRequest
			for _, a := range acks {
				req := p.topic.Produce(0, kafkatest.BatchOf(1))
				req.Version, req.Acks = 9, a
				c.Send(req)
				sent = append(sent, req)
			}
			for _, req := range sent {
				if req.Acks != 0 {
					if got := kafkatest.Receive[*kmsg.ProduceResponse](c, req).Topics[0].Partitions[0]; got.ErrorCode != 0 || got.BaseOffset != next {
						t.Fatalf("on the way to node %d, batch %d: %+v", leader, next, got)
					}
				}
				next++
			}
		}
	}
	writeUntil(2)
	p.maintain(2, true)
	writeUntil(3)
	p.maintain(3, true)
	writeUntil(1)
	p.maintain(2, false)
	writeUntil(2)
}

func TestForwardedBatchesMeetTheSameRules(t *testing.T) {
	p := newPlanned(t)
	noError(t, p.admin.CreateUser(t.Context(), "ann", password, false))
	old, ann := p.dial(2, "admin"), p.dial(2, "ann")
	sequenced := func(sequence int32) kmsg.ProduceResponseTopicPartition {
		return old.Produce(p.topic.Produce(0, record.BuildFrom(record.Producer{ID: 7, Sequence: sequence}, []record.Record{{Timestamp: 1}})))
	}
	kafkatest.WantCode(t, "before", sequenced(0).ErrorCode, nil)
	p.maintain(2, true)
	await.Eventually(t, "the handover", func() bool { return p.leader() == 3 })

	for _, sequence := range []int32{0, 1, 1} {
		if got := sequenced(sequence); got.ErrorCode != 0 || got.BaseOffset != int64(sequence) {
			t.Errorf("sequence %d: %+v", sequence, got)
		}
	}
	kafkatest.WantCode(t, "a gap", sequenced(3).ErrorCode, kerr.OutOfOrderSequenceNumber)
	kafkatest.WantCode(t, "too large", old.Produce(p.topic.Produce(0, kafkatest.BatchOf(2<<20))).ErrorCode, kerr.MessageTooLarge)
	kafkatest.WantCode(t, "without an ACL", p.write(ann).ErrorCode, kerr.TopicAuthorizationFailed)
	noError(t, p.admin.AddACLs(t.Context(), annMay("write topic t")))
	kafkatest.WantCode(t, "with an ACL", p.write(ann).ErrorCode, nil)
	kafkatest.WantCode(t, "at a node that never led", p.write(p.watcher).ErrorCode, kerr.NotLeaderForPartition)
}

func TestAFormerCoordinatorForwards(t *testing.T) {
	p := newPlanned(t)
	coordinator := func() int32 {
		found := kafkatest.Ask[*kmsg.FindCoordinatorResponse](p.watcher, &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"})
		kafkatest.WantCode(t, "find", found.ErrorCode, nil)
		return found.NodeID
	}
	former := coordinator()
	c := p.dial(former, "admin")
	commit := func(offset int64) *kmsg.OffsetCommitRequest {
		return &kmsg.OffsetCommitRequest{Version: 8, Group: "g", Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{{
			Topic: "t", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1}},
		}}}
	}
	fetch := &kmsg.OffsetFetchRequest{Version: 7, Group: "g"}
	p.maintain(former, true)
	for offset, moved := int64(0), false; !moved; offset += 2 {
		moved = coordinator() != former
		c.Send(commit(offset))
		c.Send(commit(offset + 1))
		c.Send(fetch)
		for range 2 {
			kafkatest.WantCode(t, "commit", kafkatest.Receive[*kmsg.OffsetCommitResponse](c, commit(0)).Topics[0].Partitions[0].ErrorCode, nil)
		}
		if got := kafkatest.Receive[*kmsg.OffsetFetchResponse](c, fetch); got.ErrorCode != 0 || got.Topics[0].Partitions[0].Offset != offset+1 {
			t.Fatalf("after the commit of %d: %+v", offset+1, got)
		}
	}

	joined := kafkatest.Ask[*kmsg.JoinGroupResponse](c, &kmsg.JoinGroupRequest{
		Version: 3, Group: "g", SessionTimeoutMillis: 60_000, RebalanceTimeoutMillis: 60_000,
		ProtocolType: "p", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "n"}},
	})
	kafkatest.WantCode(t, "join", joined.ErrorCode, nil)
	synced := kafkatest.Ask[*kmsg.SyncGroupResponse](c, &kmsg.SyncGroupRequest{Group: "g", MemberID: joined.MemberID, Generation: joined.Generation})
	kafkatest.WantCode(t, "sync", synced.ErrorCode, nil)
	described := kafkatest.Ask[*kmsg.DescribeGroupsResponse](p.dial(coordinator(), "admin"), &kmsg.DescribeGroupsRequest{Groups: []string{"g"}})
	if members := described.Groups[0].Members; len(members) != 1 || members[0].ClientHost != "/127.0.0.1" {
		t.Errorf("at the new coordinator: %+v", members)
	}
}

func TestATransactionGoesOnThroughItsFormerCoordinatorAndLeader(t *testing.T) {
	p := newPlanned(t)
	coordinator := func() int32 {
		find := &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorType: 1, CoordinatorKey: "x"}
		found := kafkatest.Ask[*kmsg.FindCoordinatorResponse](p.watcher, find)
		kafkatest.WantCode(t, "find", found.ErrorCode, nil)
		return found.NodeID
	}
	former := coordinator()
	c, leader := p.dial(former, "admin"), p.dial(2, "admin")
	inited := kafkatest.Ask[*kmsg.InitProducerIDResponse](c, &kmsg.InitProducerIDRequest{TransactionalID: new("x"), TransactionTimeoutMillis: 60_000})
	by := record.Producer{ID: inited.ProducerID, Epoch: inited.ProducerEpoch}
	transact := func() {
		for by.Sequence = 0; by.Sequence < 2; by.Sequence++ {
			produce := p.topic.Produce(0, record.BuildInTransaction(by, []record.Record{{Timestamp: record.NoTimestamp}}))
			produce.TransactionID = new("x")
			kafkatest.WantCode(t, "produce", leader.Produce(produce).ErrorCode, nil)
		}
		end := &kmsg.EndTxnRequest{Version: 5, TransactionalID: "x", ProducerID: by.ID, ProducerEpoch: by.Epoch, Commit: true}
		ended := kafkatest.Ask[*kmsg.EndTxnResponse](c, end)
		kafkatest.WantCode(t, "end", ended.ErrorCode, nil)
		by = record.Producer{ID: ended.ProducerID, Epoch: ended.ProducerEpoch}
	}
	for node, moved := range map[int32]func() bool{former: func() bool { return coordinator() != former }, 2: func() bool { return p.leader() != 2 }} {
		p.maintain(node, true)
		for !moved() {
			transact()
		}
		transact()
		p.maintain(node, false)
	}
}

func TestAStoppingCoordinatorWaitsForMembersThatHaveYetToCome(t *testing.T) {
	p := newPlanned(t)
	coordinator := int32(1)
	for i := 0; coordinator == 1; i++ {
		found := kafkatest.Ask[*kmsg.FindCoordinatorResponse](p.watcher, &kmsg.FindCoordinatorRequest{CoordinatorKey: strconv.Itoa(i)})
		kafkatest.WantCode(t, "find", found.ErrorCode, nil)
		coordinator = found.NodeID
	}
	told := time.Now()
	noError(t, p.nodes[coordinator].Stop(t.Context()))
	if stayed := time.Since(told); stayed < moveon.BeatWithin {
		t.Errorf("the node was gone %v after a member was sent to it", stayed)
	}
}

// writeUntilClosed sends batches one after another, and returns how many were answered. It calls started after the first.
func (p *planned) writeUntilClosed(c *kafkatest.Conn, started func()) (answered int64) {
	req := p.topic.Produce(0, kafkatest.BatchOf(1))
	req.Version = 7
	for ; ; answered++ {
		c.Send(req)
		var size uint32
		if err := binary.Read(c, binary.BigEndian, &size); errors.Is(err, io.EOF) {
			return answered
		}
		frame := make([]byte, size)
		_, err := io.ReadFull(c, frame)
		noError(p.t, err)
		resp := kmsg.ProduceResponse{Version: 7}
		noError(p.t, resp.ReadFrom(frame[4:]))
		kafkatest.WantCode(p.t, "write", resp.Topics[0].Partitions[0].ErrorCode, nil)
		if answered == 0 {
			started()
		}
	}
}

func TestACleanStopAnswersAllThatItWrites(t *testing.T) {
	p := newPlanned(t)
	// This leaves no time for all the forwarding that the node would do, and it must stop cleanly all the same.
	ctx, cancel := context.WithTimeout(t.Context(), 9*time.Second)
	defer cancel()
	stopped := make(chan error, 1)
	answered := p.writeUntilClosed(p.dial(2, "admin"), func() {
		go func() { stopped <- p.nodes[2].Stop(ctx) }()
	})
	if p.listed(2) {
		t.Error("the node has closed while it was listed")
	}
	noError(t, <-stopped)
	if got := p.write(p.dial(3, "admin")); got.BaseOffset != answered {
		t.Errorf("%d writes were answered, and the next is %+v", answered, got)
	}
}

func TestOnlyANodeThatStoppedCleanlyForwardsWhenItReturns(t *testing.T) {
	for name, want := range map[string]*kerr.Error{"stop": nil, "crash": kerr.NotLeaderForPartition} {
		t.Run(name, func(t *testing.T) {
			p := newPlanned(t)
			await.Eventually(t, "three voters", func() bool {
				status, err := p.admin.Status(t.Context())
				return err == nil && status.Nodes[1].Voter && status.Nodes[2].Voter
			})
			if want == nil {
				noError(t, p.nodes[2].Stop(t.Context()))
			}
			noError(t, p.nodes[2].Close())
			await.Eventually(t, "another leader", func() bool { return p.leader() == 3 })
			p.maintain(2, true) // It must not lead again.
			p.start(2)
			await.Eventually(t, "the node in the metadata", func() bool { return p.listed(2) })
			kafkatest.WantCode(t, "write", p.write(p.dial(2, "admin")).ErrorCode, want)
		})
	}
}
