package interop

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
)

// operator does planned work on a cluster, each step as that broker's operators do. Each method returns when its step is over.
type operator interface {
	// drain moves every replica off a node.
	drain(id int32)
	// stop sends SIGTERM, and waits for the exit.
	stop(id int32)
	// restore starts a drained node, and returns it to service.
	restore(id int32)
	// rebalance gives the restored node its share.
	rebalance()
	// resume starts a node in a rolling restart, and waits until the next may be stopped.
	resume(id int32)
}

// TestPlannedWork takes the clients through rounds of planned work. On ebb none may notice what a broker can spare it. On Apache Kafka it only reports.
func TestPlannedWork(t *testing.T) {
	only(t, "planned")
	rounds, err := strconv.Atoi(cmp.Or(os.Getenv("ROUNDS"), "1"))
	if err != nil || rounds < 1 {
		t.Fatalf("ROUNDS is %q, not a positive number", os.Getenv("ROUNDS"))
	}
	switch broker := cmp.Or(os.Getenv("BROKER"), "ebb"); broker {
	case "ebb":
		c := newCluster(t, nodes)
		newTrial(c, trialClients(), kip848Clients()).work(ebbOperator{c}, rounds).forbid(t, func(c client) []kind { return without(kinds, c.unspared...) })
	case "kafka":
		k := newKafka(t)
		newTrial(k.cluster, trialClients()).work(k, rounds)
	default:
		t.Fatalf("BROKER is %q, not ebb or kafka", broker)
	}
}

func (t *trial) work(op operator, rounds int) report {
	for round := 1; round <= rounds; round++ {
		// The first round drains the last node, which coordinates every group. The others take the nodes in turn.
		drained := int32((round+nodes-2)%nodes + 1)
		t.announce("round %d: drain node %d, the coordinator of %d groups", round, drained, len(t.coordinatedBy(drained)))
		op.drain(drained)
		t.announce("stop node %d", drained)
		op.stop(drained)
		t.advance() // The node stays away until every client has had to do without it.
		t.announce("return node %d to service", drained)
		op.restore(drained)
		t.announce("rebalance")
		op.rebalance()
		t.mustLead(drained)
		for id := int32(1); id <= nodes; id++ {
			t.announce("rolling restart: stop node %d", id)
			op.stop(id)
			t.announce("rolling restart: start node %d", id)
			op.resume(id)
		}
		t.advance()
	}
	return t.finish()
}

// mustLead fails the test unless the node leads a partition, since a rebalance that moves nothing tests nothing.
func (c *cluster) mustLead(id int32) {
	c.must("after the rebalance", func() error {
		topics, err := c.admin.ListTopicsWithInternal(c.t.Context())
		leads := false
		topics.EachPartition(func(p kadm.PartitionDetail) { leads = leads || p.Leader == id })
		if err == nil && !leads {
			return fmt.Errorf("node %d leads no partition", id)
		}
		return err
	})
}
