package kafkapeer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/ebb/ebb/bench/workload"
)

// Spread places partitions evenly on the first so many nodes. It lets one warm
// cluster of four stand in for one of three.
func Spread(partitions, replicas, nodes int) [][]int32 {
	assignment := make([][]int32, partitions)
	for p := range assignment {
		// The followers rotate too, so that every pair of nodes shares alike.
		assignment[p] = []int32{int32(p%nodes + 1)}
		for r := range replicas - 1 {
			assignment[p] = append(assignment[p], int32((p+1+(p/nodes+r)%(nodes-1))%nodes+1))
		}
	}
	return assignment
}

// Drain moves a topic off the last node as an operator would: by a planned
// reassignment. A rate of 0, in bytes a second, is unlimited.
func (c *Cluster) Drain(ctx context.Context, topic *workload.Topic, rate int64) error {
	partitions, err := topic.Partitions(ctx)
	if err != nil {
		return err
	}
	leaving := int32(len(c.nodes))
	var plan kadm.AlterPartitionAssignmentsReq
	var copies []string
	for _, p := range partitions {
		at := slices.Index(p.Replicas, leaving)
		for to := int32(1); at >= 0 && to < leaving; to++ {
			if !slices.Contains(p.Replicas, to) {
				plan.Assign(topic.Name, p.Partition, slices.Replace(p.Replicas, at, at+1, to))
				copies = append(copies, fmt.Sprintf("%d:%d", p.Partition, to))
				break
			}
		}
	}
	if rate > 0 {
		if err := c.throttle(ctx, topic.Name, copies, rate); err != nil {
			return fmt.Errorf("throttling Kafka: %w", err)
		}
	}
	answers, err := c.admin.AlterPartitionAssignments(ctx, plan)
	err = cmp.Or(err, answers.Error())
	if err != nil {
		return fmt.Errorf("reassigning %s: %w", topic.Name, err)
	}
	return topic.WaitFor(ctx, func(p workload.Partition) error {
		if slices.Contains(p.Replicas, leaving) {
			return errors.New("still on the leaving node")
		}
		return nil
	})
}

// throttle splits the rate among the receivers, since Kafka's limit is per
// broker. It binds only the listed copies, and so ends with their topic.
func (c *Cluster) throttle(ctx context.Context, topic string, copies []string, rate int64) error {
	var receivers []int32
	for id := range int32(len(c.nodes) - 1) {
		receivers = append(receivers, id+1)
	}
	share := kadm.AlterConfig{Name: "follower.replication.throttled.rate", Value: new(fmt.Sprint(rate / int64(len(receivers))))}
	brokers, brokersErr := c.admin.AlterBrokerConfigs(ctx, []kadm.AlterConfig{share}, receivers...)
	bound := kadm.AlterConfig{Name: "follower.replication.throttled.replicas", Value: new(strings.Join(copies, ","))}
	topics, topicsErr := c.admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{bound}, topic)
	err := errors.Join(brokersErr, topicsErr)
	for _, answer := range append(brokers, topics...) {
		err = errors.Join(err, answer.Err)
	}
	return err
}
