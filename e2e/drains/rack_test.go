package drains_test

import (
	"fmt"
	"testing"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/e2e/e2etest"
)

func TestAConsumerReadsFromItsRackThroughADrainAndAStop(t *testing.T) {
	r := start(t, testbed.Options{Nodes: 4, Racks: []string{"a", "b", "c", "c"}})
	// No leader is ever in rack c, so all that comes from there comes from a follower.
	topic := r.topic("orders", history, []int32{1, 2, 4}, []int32{2, 1, 4})
	rack := &workload.Rack{Name: "c"}
	traffic := e2etest.Traffic(t, topic, workload.Writes{Rate: 100, RecordSize: 100}, workload.Reads{Options: rack.Options()})
	readsFromRack := func(want bool) {
		t.Helper()
		r.until(func() error {
			rack.Take()
			r.must(traffic.Producer.WaitMore(r.ctx, 10))
			r.must(traffic.Consumer.CatchUp(r.ctx))
			near, all := rack.Take()
			if all == 0 || want && near < all || !want && near > 0 {
				return fmt.Errorf("%d of %d bytes have come from the rack", near, all)
			}
			return nil
		})
	}
	readsFromRack(true)
	r.underWay()
	readsFromRack(true)
	r.drain(api.JobOptions{Rate: "unlimited"})
	r.must(r.Node(4).Wipe())
	readsFromRack(true)

	// A stop does not raise the epochs, so nothing in the metadata tells the client to leave node 3.
	r.must(r.Node(3).Stop(r.ctx))
	readsFromRack(false)
	r.must(r.Node(3).Start(r.ctx))
	readsFromRack(true)
	r.audit(traffic)
}

func TestANodeKeepsItsRackWhenItGetsOtherFlags(t *testing.T) {
	ctx := e2etest.Context(t)
	c := e2etest.New(t, testbed.Options{Nodes: 1, Racks: []string{"a"}})
	c.Node(1).Flags = []string{"--max-disk", "1GiB"}
	e2etest.Must(t, c.StartAll(ctx))
	status, err := c.Client().Status(ctx)
	e2etest.Must(t, err)
	if rack := status.Nodes[0].Rack; rack != "a" {
		t.Errorf("the node is in rack %q", rack)
	}
}
