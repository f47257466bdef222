package scenario

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/bench/internal/result"
	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/client/api"
)

const (
	// Every partition gets a record each 24 ms, so the slowest write is the longest pause.
	faultRate = 1000
	// What piles up during a freeze must not take long to write afterwards.
	freezeRate = 200
	// The default, which the freeze scenario leaves alone.
	sessionTimeout = 18 * time.Second
)

func faultScenarios() []Scenario {
	return []Scenario{{
		Name: "crash", Title: "kill -9 of each node in turn and then of all at once, under load.",
		Targets: []result.Target{atMost(lost, 0, "")}, run: crash,
	}, {
		Name: "rolling", Title: "Each node in turn gets SIGTERM and is started again, under load.",
		Targets: []result.Target{atMost(slowest, 100, "ms"), atMost(clientErrors, 0, "")}, run: rolling,
	}, {
		Name: "handover-many", Title: "A node that leads 2,000 partitions gets SIGTERM, is started again and takes them back, under load.",
		Targets: []result.Target{atMost(slowest, 100, "ms"), atMost(clientErrors, 0, "")}, run: handoverMany,
	}, {
		Name: "kill-leader", Title: "kill -9 of a node that leads partitions and is not the controller.",
		Targets: []result.Target{atMost(slowest, 2000, "ms")}, run: func(t *trial) { t.failover(false) },
	}, {
		Name: "kill-controller", Title: "kill -9 of a node that leads partitions and is the controller.",
		Targets: []result.Target{atMost(slowest, 3000, "ms")}, run: func(t *trial) { t.failover(true) },
	}, {
		Name: "freeze", Title: "SIGSTOP of a node that leads partitions, with the default session timeout of 18 s.",
		Targets: []result.Target{atMost(slowest, (sessionTimeout+2*time.Second).Seconds()*1000, "ms")}, run: freeze,
	}}
}

func (t *trial) loadedCluster(rate float64, options ...kgo.Opt) (*testbed.Cluster, *workload.Traffic) {
	c := t.startEbb(testbed.Options{Nodes: 3})
	topic := t.topic(t.useEbb(c), 24, 3)
	t.settle()
	return c, t.traffic(topic, workload.Writes{Rate: rate, Options: options})
}

// revive starts the nodes that are down, and waits until they are back in sync.
func (t *trial) revive(c *testbed.Cluster, traffic *workload.Traffic) {
	t.must(c.StartAll(t.ctx))
	t.must(traffic.Topic.WaitInSync(t.ctx))
	t.must(traffic.Producer.WaitMore(t.ctx, faultRate/2))
}

func crash(t *trial) {
	c, traffic := t.loadedCluster(faultRate)
	for _, n := range c.Nodes() {
		n.Kill()
		t.waitDown(c, n)
		t.must(traffic.Producer.WaitMore(t.ctx, faultRate/2))
		t.revive(c, traffic)
	}
	c.KillAll()
	t.recordSeconds("from all dead to healthy", timed(func() { t.must(c.StartAll(t.ctx)) }))
	t.revive(c, traffic)
	t.finish(traffic)
	t.record("records acknowledged", float64(traffic.Producer.Acknowledged()), "")
}

func rolling(t *trial) {
	c, traffic := t.loadedCluster(faultRate)
	e := t.undergo(traffic.Producer, "rolling restart", func() {
		for _, n := range c.Nodes() {
			t.must(n.Stop(t.ctx))
			t.revive(c, traffic)
		}
	})
	t.finish(traffic)
	t.recordEvent(e)
}

// handoverMany has one node lead all partitions, so that every record is written to one that moves.
func handoverMany(t *trial) {
	c := t.startEbb(testbed.Options{Nodes: 3})
	leader := t.pick(c, true)
	others := slices.DeleteFunc([]int32{1, 2, 3}, func(id int32) bool { return id == leader.ID })
	d := t.useEbb(c)
	d.adapt = func(spec *workload.TopicSpec) {
		for i := range spec.Partitions {
			spec.Assignment = append(spec.Assignment, []int32{leader.ID, others[i%2], others[(i+1)%2]})
		}
	}
	topic := t.topic(d, t.count(2000), 3)
	t.settle()
	// Each Fetch names all partitions. A consumer that asks again after every record fills two cores before anything has moved.
	batched := []kgo.Opt{kgo.FetchMinBytes(mib), kgo.FetchMaxWait(100 * time.Millisecond)}
	traffic := t.traffic(topic, workload.Writes{Rate: faultRate}, batched...)
	e := t.undergo(traffic.Producer, "handover and back", func() {
		t.recordSeconds("time to stop", timed(func() { t.must(leader.Stop(t.ctx)) }))
		t.revive(c, traffic)
		t.must(topic.WaitFor(t.ctx, func(p workload.Partition) error {
			if p.Leader != leader.ID {
				return fmt.Errorf("node %d has not taken it back", leader.ID)
			}
			return nil
		}))
	})
	t.finish(traffic)
	t.recordEvent(e)
}

// leader picks a node, and makes sure that losing it is a test.
func (t *trial) leader(c *testbed.Cluster, topic *workload.Topic, controller bool) *testbed.Node {
	n := t.pick(c, controller)
	partitions, err := topic.Partitions(t.ctx)
	t.must(err)
	for _, p := range partitions {
		if p.Leader == n.ID {
			return n
		}
	}
	panic(abort{fmt.Errorf("node %d leads no partition", n.ID)})
}

func (t *trial) waitDown(c *testbed.Cluster, gone *testbed.Node) {
	_, err := c.WaitStatus(t.ctx, func(status api.Status) error {
		for _, n := range status.Nodes {
			if n.ID == gone.ID && n.Up {
				return fmt.Errorf("node %d still counts as up", n.ID)
			}
		}
		return nil
	})
	t.must(err)
}

func (t *trial) failover(controller bool) {
	c, traffic := t.loadedCluster(faultRate)
	victim := t.leader(c, traffic.Topic, controller)
	e := t.undergo(traffic.Producer, "failover", func() {
		victim.Kill()
		t.waitDown(c, victim)
	})
	t.finish(traffic)
	t.recordEvent(e)
}

func freeze(t *trial) {
	// By default franz-go waits 20 s for an answer from the frozen node, which
	// alone is the whole allowance, whatever the cluster does. Its request for
	// new metadata can also queue behind several handshakes with that node,
	// each of which lasts as long as the overhead.
	c, traffic := t.loadedCluster(freezeRate, kgo.ProduceRequestTimeout(500*time.Millisecond), kgo.RequestTimeoutOverhead(100*time.Millisecond))
	victim := t.leader(c, traffic.Topic, false)
	e := t.undergo(traffic.Producer, "freeze", func() {
		victim.Freeze()
		t.waitDown(c, victim)
	})
	t.recordSeconds("time until fenced", e.took)
	// Every write must get through while the node is still frozen.
	_ = traffic.Producer.Stop(t.ctx) // finish tells of its errors.
	victim.Thaw()
	t.must(c.WaitHealthy(t.ctx))
	t.finish(traffic)
	t.recordEvent(e)
}
