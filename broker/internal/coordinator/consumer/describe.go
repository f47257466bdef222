package consumer

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/fields"
	"github.com/ebb/ebb/internal/ids"
)

// The types of member that ConsumerGroupDescribe knows.
const (
	classicType  = 0
	consumerType = 1
)

// State is Kafka's name for how far the group is.
func (g *Group) State() string {
	switch {
	case len(g.members) == 0:
		return "Empty"
	case g.epochs.Group > g.epochs.Assignment:
		return "Assigning"
	}
	for _, mem := range g.members {
		if !g.reconciled(mem) {
			return "Reconciling"
		}
	}
	return "Stable"
}

// Describe answers for one group of a ConsumerGroupDescribe request.
func (g *Group) Describe(name string) kmsg.ConsumerGroupDescribeResponseGroup {
	resp := kmsg.NewConsumerGroupDescribeResponseGroup()
	resp.Group = name
	resp.State = g.State()
	resp.Epoch = g.epochs.Group
	resp.AssignmentEpoch = g.epochs.Assignment
	resp.AssignorName = g.assignor()
	for _, mem := range g.inOrder() {
		described := kmsg.ConsumerGroupDescribeResponseGroupMember{
			MemberID:             mem.id,
			InstanceID:           fields.Nullable(mem.instance),
			RackID:               fields.Nullable(mem.rack),
			MemberEpoch:          mem.epoch,
			ClientID:             mem.client.ID,
			ClientHost:           mem.client.Host,
			SubscribedTopics:     mem.named,
			SubscribedTopicRegex: new(mem.pattern),
			Assignment:           g.describePartitions(mem.held().sorted()),
			TargetAssignment:     g.describePartitions(mem.target),
			MemberType:           consumerType,
		}
		if mem.classic() {
			described.MemberType = classicType
		}
		resp.Members = append(resp.Members, described)
	}
	return resp
}

func (g *Group) describePartitions(sorted []ids.Partition) (a kmsg.Assignment) {
	for name, indexes := range g.named(sorted) {
		a.TopicPartitions = append(a.TopicPartitions, kmsg.AssignmentTopicPartition{
			TopicID:    g.extentOf(name).id,
			Topic:      name,
			Partitions: indexes,
		})
	}
	return a
}
