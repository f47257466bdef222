package lifecycle

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/bench/proxy"
	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/e2e/e2etest"
)

func TestKillingEachNodeAndThenAllUnderLoadLosesNothing(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 3})
	// A process that is plainly gone is fenced without waiting for either.
	s.ebb(0, "config set session-timeout=1h replica-lag-time=2h")
	// No group reads here: with every node down, a member rightly tells its application that it cannot join.
	traffic := e2etest.Traffic(t, s.everywhere(0), workload.Writes{Rate: 100, RecordSize: 200}, workload.Reads{})
	first := s.controller().ID
	for i := range int32(3) {
		n := s.Node((first-1+i)%3 + 1)
		n.Kill()
		s.down(n.ID)
		s.flows(traffic)
		s.must(s.StartAll(s.ctx))
	}
	s.KillAll()
	s.must(s.StartAll(s.ctx))
	s.finish(traffic)
	s.noJobEver()
}

func TestStatusCountsAnAbsentNodesDataAndSaysThatItWaits(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 4})
	n := s.controller()
	const records = 200
	topic := s.topic("lonely", records, []int32{n.ID})
	s.node(n.ID, "to report its data", func(n api.Node) bool { return n.Bytes > records<<10 })
	// Heartbeats reach each voter by itself, so let a few pass before another must know.
	s.must(topic.Fill(s.ctx, workload.Writes{Records: 5, Rate: 10}))
	n.Kill()

	if absent := s.down(n.ID); absent.Bytes < records<<10 || absent.Replicas != 1 {
		t.Errorf("the absent node is shown as %+v", absent)
	}
	if offline := s.problem(api.OnlyCopyOffline); !slices.Equal(offline.Partitions, []string{"lonely/0"}) {
		t.Errorf("offline: %+v", offline)
	}
	s.says(s.ebb(3, "status"), "waiting, not lost", "lonely/0", fmt.Sprintf("start node %d", n.ID))
	s.must(s.StartAll(s.ctx))
	s.intact(topic)
	s.noJobEver()
}

func TestAnIncompleteReplicaIsNeverElected(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 4})
	complete, voters := s.learner()
	stale := s.Node(voters[0])
	topic := s.topic("pair", 20, []int32{complete.ID, stale.ID})
	stale.Kill()
	s.fill(topic, 20)
	complete.Kill()
	s.down(complete.ID)
	s.must(stale.Start(s.ctx))

	// A restarted replica that could be elected would be, so one serves as the clock.
	witness := s.topic("witness", 1, []int32{stale.ID})
	stale.Kill()
	s.must(stale.Start(s.ctx))
	s.intact(witness)
	s.says(s.problem(api.OnlyCopyOffline).Message, fmt.Sprintf("only complete copies are on node %d", complete.ID))

	s.must(s.StartAll(s.ctx))
	s.intact(topic)
}

func TestANodeReturnsAtANewAddressFetchesWhatItMissedAndLeadsAgain(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 3, Proxies: true})
	const held, missed = 3000, 150
	topic, n := s.everywhere(held), s.Node(3)
	reader, err := topic.Consume(s.ctx, workload.Reads{Group: "readers"})
	s.must(err)
	defer func() { _ = reader.Stop() }() // the test asks for its errors itself
	s.must(reader.CatchUp(s.ctx))
	n.Kill()
	s.fill(topic, missed)

	inbound := proxy.Link{From: proxy.Any, To: n.ID}
	before := s.Network.Bytes(inbound)
	s.must(n.Move())
	s.must(n.Start(s.ctx))
	s.must(topic.WaitInSync(s.ctx))
	if fetched := s.Network.Bytes(inbound) - before; fetched > held<<10/3 {
		t.Errorf("it fetched %d bytes, having missed %d", fetched, missed<<10)
	}
	s.node(n.ID, "at its new address", func(seen api.Node) bool { return seen.Address == n.Address() })
	s.ledByTheFirst(topic)
	s.fill(topic, 30)
	s.must(errors.Join(reader.CatchUp(s.ctx), reader.Stop()))
	s.intact(topic)
}

func TestAReturningLeaderCutsTheTailThatOnlyItHad(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 3, Proxies: true})
	topic, n := s.topic("orders", 20, []int32{3, 1, 2}), s.Node(3)
	heal := s.Network.Cut(proxy.Link{From: n.ID, To: proxy.Any, Channel: proxy.Replicate})
	stranger, err := workload.NewClient(s, kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite())
	s.must(err)
	defer stranger.Close()
	s.must(stranger.ProduceSync(s.ctx, &kgo.Record{Topic: topic.Name, Value: []byte("never committed")}).FirstErr())
	n.Kill()
	s.down(n.ID)
	heal()
	s.fill(topic, 20)

	s.must(n.Start(s.ctx))
	s.logs(n, "cutting an uncommitted tail")
	s.ledByTheFirst(topic)
	s.intact(topic)
}

func TestAFrozenNodeLeavesEverySetInOneStepAndComesBack(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 3})
	topic := s.everywhere(0)
	traffic, n := s.traffic(topic), s.controller()
	s.ebb(0, "config set session-timeout=2s replica-lag-time=1h")
	n.Freeze()
	observer, err := workload.NewClient(s)
	s.must(err)
	defer observer.Close()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic.Name}}
	s.until(func() error {
		response, err := request.RequestWith(s.ctx, observer.SeedBrokers()[0])
		if err != nil {
			return err
		}
		seen, sets := response.Topics[0], 0
		for _, p := range seen.Partitions {
			if slices.Contains(p.ISR, n.ID) {
				sets++
			}
		}
		if sets != 0 && sets != len(seen.Partitions) {
			t.Fatalf("node %d is in %d of the in-sync sets: %+v", n.ID, sets, seen.Partitions)
		}
		if sets > 0 {
			return errors.New("the frozen node is in sync")
		}
		return nil
	})
	s.ebb(0, "config set session-timeout=")
	s.fill(topic, 10) // by a producer that has no request stuck in the frozen node
	n.Thaw()
	s.must(s.WaitHealthy(s.ctx))
	s.finish(traffic)
}
