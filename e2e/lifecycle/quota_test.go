package lifecycle

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
)

func (s *scene) throttles(n *testbed.Node, labels string) {
	s.t.Helper()
	s.until(func() error {
		paused, err := n.Metric(s.ctx, "ebb_throttled_seconds_total"+labels)
		if err == nil && paused == 0 {
			return errors.New("nothing has been paused")
		}
		return err
	})
}

func TestThrottledClientsFollowAStopAndLoseNothing(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 3, Secured: true})
	topic := s.topic("orders", 300, []int32{3, 1, 2})
	s.ebb(0, "quota set admin --client-id slow --produce 100KiB/s --consume 100KiB/s")
	slow := []kgo.Opt{kgo.ClientID("slow")}
	traffic, err := topic.Traffic(s.ctx, workload.Writes{Rate: 300, BatchBytes: 16 << 10, Options: slow}, workload.Reads{Options: slow})
	s.must(err)
	t.Cleanup(traffic.Abort)
	throttled := func(n *testbed.Node) {
		s.throttles(n, `{api="Produce",client_id="slow",user="admin"}`)
		s.throttles(n, `{api="Fetch",client_id="slow",user="admin"}`)
	}
	throttled(s.Node(3))
	s.must(s.Node(3).Stop(s.ctx))
	throttled(s.Node(1))

	s.ebb(0, "quota delete admin --client-id slow")
	s.finish(traffic)
}
