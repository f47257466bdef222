package client

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/lag"
)

// The protocols of groups and members, as the client setting group.protocol names them.
const (
	classicProtocol  = "classic"
	consumerProtocol = "consumer"
)

const (
	// stableState is the only one in which a group's subscriptions count for its lag.
	stableState = "Stable"
	hiddenState = "Unknown"
)

// membership is who is in a group, and what they read.
type membership struct {
	group   Group
	reading lag.Group
	readers map[topicPartition]string
}

func newMembership(name, protocol, state string, coordinator int32) *membership {
	g := Group{Name: name, Protocol: protocol, State: state, Coordinator: coordinator}
	g.Members, g.Partitions = []GroupMember{}, []GroupPartition{}
	return &membership{group: g, readers: map[topicPartition]string{}}
}

// memberships describes those of some groups that exist. Each protocol has a request of its own, and a group can be
// converted between the two. So one that neither has found is looked for once more.
func (c *Client) memberships(ctx context.Context, names []string) (map[string]*membership, error) {
	found := map[string]*membership{}
	missing := slices.Clone(names)
	for _, describe := range []func(context.Context, []string) (map[string]*membership, error){
		c.classicGroups, c.consumerGroups, c.classicGroups,
	} {
		if len(missing) == 0 {
			break
		}
		described, err := describe(ctx, missing)
		if err != nil {
			return nil, err
		}
		maps.Copy(found, described)
		missing = slices.DeleteFunc(missing, func(name string) bool { return found[name] != nil })
	}
	return found, nil
}

func (c *Client) classicGroups(ctx context.Context, names []string) (map[string]*membership, error) {
	described, err := c.admin.DescribeGroups(ctx, names...)
	if err != nil {
		return nil, c.kafkaFailure("describing groups", err, "")
	}
	found := map[string]*membership{}
	for name, d := range described {
		switch {
		case d.State == "Dead": // That is Kafka's word for a group that does not exist.
		case d.Err != nil:
			return nil, c.kafkaFailure(groupSubject(name), d.Err, "")
		default:
			found[name] = classicMembership(d)
		}
	}
	return found, nil
}

func classicMembership(d kadm.DescribedGroup) *membership {
	m := newMembership(d.Group, classicProtocol, d.State, d.Coordinator.NodeID)
	subscribed := map[string]bool{}
	for _, member := range d.Members {
		m.add(GroupMember{ID: member.MemberID, ClientID: member.ClientID, Host: member.ClientHost, Protocol: classicProtocol}, member.InstanceID)
		joined, isConsumer := member.Join.AsConsumer()
		assigned, _ := member.Assigned.AsConsumer()
		if !isConsumer {
			subscribed = nil
			continue
		}
		for _, topic := range joined.Topics {
			subscribed[topic] = true
		}
		for _, t := range assigned.Topics {
			for _, partition := range t.Partitions {
				m.readers[topicPartition{t.Topic, partition}] = member.MemberID
			}
		}
	}
	if d.State == stableState {
		m.reading.Subscribed = subscribed
	}
	return m
}

func (m *membership) add(member GroupMember, instance *string) {
	if instance != nil {
		member.Instance = *instance
	}
	m.group.Members = append(m.group.Members, member)
}

func (c *Client) consumerGroups(ctx context.Context, names []string) (map[string]*membership, error) {
	described, err := c.admin.DescribeConsumerGroups(ctx, names...)
	if err != nil && lacksAPI(ctx, c.kafka, kmsg.ConsumerGroupDescribe) {
		return nil, nil
	}
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return c.amongHidden(ctx, names)
	}
	if err != nil {
		return nil, c.kafkaFailure("describing groups", err, "")
	}
	found := map[string]*membership{}
	for name, d := range described {
		switch {
		case errors.Is(d.Err, kerr.GroupIDNotFound):
		case d.Err != nil:
			return nil, c.kafkaFailure(groupSubject(name), d.Err, "")
		default:
			found[name] = consumerMembership(d)
		}
	}
	return found, nil
}

// amongHidden is for groups of which some read a topic that the user may not describe. The members of those are not shown.
// kadm fails a whole request for one of them, so they are found by halving.
func (c *Client) amongHidden(ctx context.Context, names []string) (map[string]*membership, error) {
	if len(names) == 1 {
		return map[string]*membership{names[0]: newMembership(names[0], consumerProtocol, hiddenState, -1)}, nil
	}
	found := map[string]*membership{}
	for half := range slices.Chunk(names, (len(names)+1)/2) {
		described, err := c.consumerGroups(ctx, half)
		if err != nil {
			return nil, err
		}
		maps.Copy(found, described)
	}
	return found, nil
}

func consumerMembership(d kadm.DescribedConsumerGroup) *membership {
	m := newMembership(d.Group, consumerProtocol, d.State, d.Coordinator.NodeID)
	m.group.Epoch, m.group.Assignor = d.Epoch, d.AssignorName
	subscribed := map[string]bool{}
	for _, member := range d.Members {
		shown := GroupMember{
			ID: member.MemberID, ClientID: member.ClientID, Host: member.ClientHost, Protocol: consumerProtocol, Epoch: member.MemberEpoch,
		}
		if member.SubscribedTopicRegex != nil {
			shown.Pattern = *member.SubscribedTopicRegex
		}
		if member.MemberType == 0 {
			shown.Protocol = classicProtocol
		}
		m.add(shown, member.InstanceID)
		// What a regular expression matches shows only in the assignments.
		for _, topic := range slices.Concat(member.SubscribedTopics, member.Assignment.Topics()) {
			subscribed[topic] = true
		}
		member.Assignment.Each(func(topic string, partition int32) { m.readers[topicPartition{topic, partition}] = member.MemberID })
	}
	if d.State == stableState {
		m.reading.Subscribed = subscribed
	}
	return m
}
