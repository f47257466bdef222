package drains_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/e2e/e2etest"
)

// ledEvenly waits until each of four nodes leads so many of a topic's partitions.
func (r *rig) ledEvenly(topic *workload.Topic, each int) {
	r.t.Helper()
	r.until(func() error {
		partitions, err := topic.Partitions(r.ctx)
		leaders := map[int32]int{}
		for _, p := range partitions {
			leaders[p.Leader]++
		}
		if err == nil && !slices.Equal([]int{leaders[1], leaders[2], leaders[3], leaders[4]}, slices.Repeat([]int{each}, 4)) {
			return fmt.Errorf("the nodes lead %v", leaders)
		}
		return err
	})
}

func TestABusyTopicIsLedEvenlyAfterADrainItsCancellationAndARebalance(t *testing.T) {
	r := start(t, testbed.Options{Nodes: 4})
	var idle []string
	for i := range 100 {
		idle = append(idle, fmt.Sprint("idle-", i))
	}
	created, err := kadm.NewClient(r.kafka()).CreateTopics(r.ctx, 1, 3, nil, idle...)
	r.must(errors.Join(err, created.Error()))
	busy := e2etest.Topic(t, r.Cluster, workload.TopicSpec{Name: "busy", Partitions: 12, Replicas: 3})
	r.ledEvenly(busy, 3)
	traffic := e2etest.Traffic(t, busy, workload.Writes{Rate: 400, RecordSize: kib}, workload.Reads{Group: "readers"})

	r.drain(api.JobOptions{})
	r.run(0, "drain cancel 4")
	r.expect(r.ebb(0, "rebalance"), api.JobDone)
	r.ledEvenly(busy, 3)
	if again := r.ebb(0, "rebalance --dry-run").Outlook; len(again.Changes) > 0 {
		t.Errorf("a second rebalance would make %+v", again.Changes)
	}
	r.audit(traffic)
}

func TestASmallDiskIsRelievedWithoutBeingAsked(t *testing.T) {
	r := start(t, testbed.Options{Nodes: 3})
	_, err := r.Add(r.ctx, "--max-disk", "24MiB")
	r.must(err)
	r.must(r.WaitHealthy(r.ctx))
	// As much again would not fit.
	topic := r.topic("orders", 12*mib, []int32{4, 1}, []int32{2, 4}, []int32{3, 4})
	filling := func(s api.Status) bool {
		return slices.ContainsFunc(s.Problems, func(p api.Problem) bool { return p.Code == api.DiskFilling })
	}
	_, err = r.WaitStatus(r.ctx, func(s api.Status) error {
		if !filling(s) || !s.Healthy {
			return fmt.Errorf("the disk is not named as filling: %+v", s)
		}
		return nil
	})
	r.must(err)
	// Writes keep the forecast up, however long the relief takes to come.
	traffic := e2etest.Traffic(t, topic, workload.Writes{Rate: 100, RecordSize: kib}, workload.Reads{Group: "readers"})
	_, err = r.WaitStatus(r.ctx, func(s api.Status) error {
		partitions, err := topic.Partitions(r.ctx)
		relieved := slices.ContainsFunc(partitions, func(p workload.Partition) bool { return !slices.Contains(p.Replicas, 4) })
		if err == nil && (!relieved || filling(s)) {
			return fmt.Errorf("the partitions are %+v, and the status is %+v", partitions, s)
		}
		return err
	})
	r.must(err)
	r.audit(traffic)
}
