package drains_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/ebb/ebb/bench/proxy"
	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/e2e/e2etest"
)

func TestARecordThatTakesSecondsCrossesEachLinkOnce(t *testing.T) {
	const size = 900 * kib
	r := start(t, testbed.Options{Nodes: 4, Proxies: true})
	topic := e2etest.Topic(t, r.Cluster, workload.TopicSpec{Name: "large", Assignment: [][]int32{{1, 2, 4}}})

	heal := r.Network.Throttle(proxy.Link{From: 1, To: 2, Channel: proxy.Replicate}, 16*kib)
	written := make(chan error, 1)
	go func() { written <- topic.Fill(r.ctx, workload.Writes{Records: 1, RecordSize: size}) }()
	_, err := r.WaitStatus(r.ctx, func(s api.Status) error {
		if !slices.ContainsFunc(s.Problems, func(p api.Problem) bool { return p.Code == api.TooSlow }) {
			return errors.New("the slow link is not named")
		}
		return nil
	})
	heal()
	r.must(errors.Join(err, <-written))

	r.Network.Throttle(copies(), 200*kib)
	r.copiedOnce(r.drain(api.JobOptions{Rate: "unlimited"}), size/2)
}
