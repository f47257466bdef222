package workload

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/ebb/ebb/internal/await"
)

// visitor reads a partition from the first leader that is wanted.
type visitor func(partition int32, wanted func(Partition) bool) error

// visitLeaders visits each partition wherever it is led.
func (t *Topic) visitLeaders(_ context.Context, visit visitor) error {
	for p := range int32(len(t.acked)) {
		if err := visit(p, func(Partition) bool { return true }); err != nil {
			return err
		}
	}
	return nil
}

// visitReplicas makes each replica lead in turn, and visits it.
func (t *Topic) visitReplicas(ctx context.Context, visit visitor) error {
	partitions, err := t.Partitions(ctx)
	if err != nil {
		return err
	}
	for turn := range partitions[0].Replicas {
		var orders kadm.AlterPartitionAssignmentsReq
		for _, p := range partitions {
			orders.Assign(t.Name, p.Partition, slices.Concat(p.Replicas[turn:], p.Replicas[:turn]))
		}
		if err := t.reorder(ctx, orders); err != nil {
			return err
		}
		for _, p := range partitions {
			if err := visit(p.Partition, func(now Partition) bool { return now.Leader == p.Replicas[turn] }); err != nil {
				return err
			}
		}
	}
	return nil
}

// reorder changes the preferred leaders of the topic's partitions, and has them elected.
func (t *Topic) reorder(ctx context.Context, orders kadm.AlterPartitionAssignmentsReq) error {
	admin := kadm.NewClient(t.client)
	var all kadm.TopicsSet
	for p := range orders[t.Name] {
		all.Add(t.Name, p)
	}
	err := await.Until(ctx, func() error {
		answers, err := admin.AlterPartitionAssignments(ctx, orders)
		return errors.Join(err, answers.Error())
	})
	if err != nil {
		return fmt.Errorf("reordering the replicas of %s: %w", t.Name, err)
	}
	return t.WaitFor(ctx, func(p Partition) error {
		if p.Leader == orders[t.Name][p.Partition][0] {
			return nil
		}
		_, err := admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, all)
		return errors.Join(errors.New("the preferred replica does not lead"), err)
	})
}

// atLeader calls read whenever a partition has a leader that is wanted, until that succeeds.
func (t *Topic) atLeader(ctx context.Context, partition int32, wanted func(Partition) bool, read func(Partition) error) error {
	return await.Until(ctx, func() error {
		partitions, err := t.Partitions(ctx)
		if err != nil {
			return err
		}
		p := partitions[partition]
		if p.Leader < 0 || !wanted(p) {
			return fmt.Errorf("%s waits for another leader among %v", t.where(p), p.Replicas)
		}
		if err := read(p); err != nil {
			return fmt.Errorf("reading %s: %w", t.where(p), err)
		}
		return nil
	})
}

func (t *Topic) where(p Partition) string {
	return fmt.Sprintf("%s/%d on node %d", t.Name, p.Partition, p.Leader)
}
