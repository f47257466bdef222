package lifecycle

import (
	"slices"
	"testing"
	"time"

	"github.com/ebb/ebb/bench/proxy"
	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
)

func TestASlowFollowerStaysInSyncAndHoldsProducersBack(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 3, Proxies: true})
	topic := s.topic("orders", 1, []int32{1, 2, 3})
	const delay, reads = 40 * time.Millisecond, 16 // of 128 KiB each
	s.Network.Slow(proxy.Link{From: 1, To: 3, Channel: proxy.Replicate}, delay)
	fewest, began := topic.WatchInSync(s.ctx), time.Now()
	s.fill(topic, reads*128)
	if took, members := time.Since(began), fewest(); members != 3 || took < reads*delay {
		t.Errorf("the in-sync set fell to %d, and the writes took %v where the follower needs %v", members, took, reads*delay)
	}
	s.intact(topic)
}

func TestAStuckFollowerIsDroppedOnlyAfterTheLagTime(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 3, Proxies: true})
	topic := s.topic("orders", 1, []int32{1, 2, 3})
	s.says(s.ebb(2, "config set replica-lag-time=18s"), "must exceed session-timeout", "drop its healthy followers")
	s.says(s.ebb(2, "config set session-timeout=30s"), "must exceed session-timeout")
	const lagTime = 4 * time.Second
	s.ebb(0, "config set session-timeout=3900ms replica-lag-time="+lagTime.String())

	heal, began := s.Network.Stall(proxy.Link{From: 1, To: 3, Channel: proxy.Replicate}), time.Now()
	s.fill(topic, 1)
	if took := time.Since(began); took < lagTime-100*time.Millisecond {
		t.Errorf("a write was acknowledged without the follower after %v", took)
	}
	s.partitions(topic, "node 3 out of sync", func(p workload.Partition) bool { return !slices.Contains(p.ISR, 3) })
	heal()
	s.must(topic.WaitInSync(s.ctx))
	s.intact(topic)
}

func TestALeaderThatStoodStillBlamesNoFollower(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 4})
	leader, voters := s.learner()
	topic := s.topic("orders", 0, []int32{leader.ID, voters[0], voters[1]})
	traffic := s.traffic(topic)
	const lagTime = 3 * time.Second
	s.ebb(0, "config set session-timeout=2900ms replica-lag-time="+lagTime.String())
	leader.Freeze()
	s.down(leader.ID)
	s.fill(topic, 10)
	leader.Thaw()
	s.ebb(0, "config set session-timeout= replica-lag-time=")
	s.must(s.WaitHealthy(s.ctx))
	s.finish(traffic)
	if lacks(s.log(leader), "dropping followers") == nil {
		t.Error("the leader tried to drop followers")
	}
}
