package kafka_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/kafkatest"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/record"
)

// fetchFrom is a request from the rack of a node, in the first epoch.
func (p *planned) fetchFrom(node int32, offset int64) *kmsg.FetchRequest {
	req := p.topic.Fetch(offset, 0)
	req.Rack = rackOf(node)
	req.Topics[0].Partitions[0].CurrentLeaderEpoch = 0
	return req
}

func awaitFetched(t *testing.T, want string, fetch func() *kmsg.FetchResponse) {
	t.Helper()
	await.Eventually(t, "the answer "+want, func() bool { return describeFetched(fetch()) == want })
}

// awaitAnswer repeats a request until the nodes have heard enough of each other to answer so.
func awaitAnswer(c *kafkatest.Conn, req *kmsg.FetchRequest, want string) {
	c.T.Helper()
	req.MaxWaitMillis = 0
	awaitFetched(c.T, want, func() *kmsg.FetchResponse { return kafkatest.Ask[*kmsg.FetchResponse](c, req) })
}

func wantAnswer(c *kafkatest.Conn, req *kmsg.FetchRequest, want string) {
	c.T.Helper()
	if got := describeFetched(kafkatest.Receive[*kmsg.FetchResponse](c, req)); got != want {
		c.T.Fatalf("the answer is %q, want %q", got, want)
	}
}

func TestAFollowerServesItsRack(t *testing.T) {
	p := newPlanned(t)
	leader, follower := p.dial(2, "admin"), p.dial(3, "admin")
	ask := func(c *kafkatest.Conn, req *kmsg.FetchRequest, want string) {
		t.Helper()
		c.Send(req)
		wantAnswer(c, req, want)
	}
	writeTo(leader, p.topic, 0)
	awaitAnswer(leader, p.fetchFrom(3, 0), "0:node3+0")
	// A client that comes straight back is served.
	awaitAnswer(leader, p.fetchFrom(3, 0), "0:0-1-1+1")
	awaitAnswer(follower, p.fetchFrom(3, 0), "0:0-1-1+1")
	ask(leader, p.fetchFrom(2, 0), "0:0-1-1+1")
	ask(leader, p.fetchFrom(9, 0), "0:0-1-1+1")
	ask(follower, p.fetchFrom(1, 0), "0:NOT_LEADER_FOR_PARTITION")
	ask(follower, p.topic.Fetch(0, 0), "0:NOT_LEADER_FOR_PARTITION")
	// Only the leader says that an offset is out of range.
	ask(follower, p.fetchFrom(3, 5), "0:node2+0")
	ask(leader, p.fetchFrom(3, 5), "0:OFFSET_OUT_OF_RANGE")

	f := &fetcher{Conn: follower}
	f.expect(p.fetchFrom(3, 1), "0:0-1-1+0")
	parked := f.inSession(p.topic.Fetch(0))
	parked.Rack = rackOf(3)
	f.Send(parked)
	writeTo(leader, p.topic, 0)
	f.expectAnswer(parked, "0:0-2-2+1")

	// A client that waits at a follower hears of the next leader.
	parked = f.inSession(p.fetchFrom(3, 2))
	f.Send(parked)
	p.maintain(2, true)
	moved := kafkatest.Receive[*kmsg.FetchResponse](follower, parked).Topics[0].Partitions[0]
	if moved.ErrorCode == 0 || moved.CurrentLeader.LeaderID != 3 || moved.CurrentLeader.LeaderEpoch != 1 {
		t.Errorf("after a handover: %+v", moved)
	}
}

func TestAFollowerHidesOpenAndAbortedTransactions(t *testing.T) {
	p := newPlanned(t)
	find := &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorType: 1, CoordinatorKey: "x"}
	coordinator := p.dial(kafkatest.Ask[*kmsg.FindCoordinatorResponse](p.watcher, find).NodeID, "admin")
	initiate := &kmsg.InitProducerIDRequest{TransactionalID: new("x"), TransactionTimeoutMillis: 60_000}
	inited := kafkatest.Ask[*kmsg.InitProducerIDResponse](coordinator, initiate)
	by := record.Producer{ID: inited.ProducerID, Epoch: inited.ProducerEpoch}
	produce := p.topic.Produce(0, record.BuildInTransaction(by, []record.Record{{Timestamp: record.NoTimestamp}}))
	produce.TransactionID = new("x")
	kafkatest.WantCode(t, "produce", p.dial(2, "admin").Produce(produce).ErrorCode, nil)

	follower, fetch := p.dial(3, "admin"), p.fetchFrom(3, 0)
	fetch.IsolationLevel = 1
	awaitAnswer(follower, fetch, "0:0-0-1+0")
	abort := &kmsg.EndTxnRequest{Version: 5, TransactionalID: "x", ProducerID: by.ID, ProducerEpoch: by.Epoch}
	kafkatest.WantCode(t, "abort", kafkatest.Ask[*kmsg.EndTxnResponse](coordinator, abort).ErrorCode, nil)
	awaitAnswer(follower, fetch, "0:0-2-2+2")
	if aborts := follower.Fetch(fetch)[0].AbortedTransactions; len(aborts) != 1 || aborts[0].ProducerID != by.ID || aborts[0].FirstOffset != 0 {
		t.Errorf("the aborts are %+v", aborts)
	}
}

func TestAStoppingFollowerSendsItsReadersToTheLeader(t *testing.T) {
	p := newPlanned(t)
	follower := p.dial(3, "admin")
	awaitAnswer(follower, p.fetchFrom(3, 0), "0:0-0-0+0")
	parked := p.fetchFrom(3, 0)
	follower.Send(parked)
	stopped := make(chan error, 1)
	go func() { stopped <- p.nodes[3].Stop(t.Context()) }()
	wantAnswer(follower, parked, "0:node2+0")
	noError(t, <-stopped)
	awaitAnswer(p.dial(2, "admin"), p.fetchFrom(3, 0), "0:0-0-0+0")
}
