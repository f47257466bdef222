package groups

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator"
	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
)

// ConsumerGroupDescribe shows the members of groups of the consumer protocol. A caller must be allowed to describe their topics too.
type ConsumerGroupDescribe struct{ Router *Router }

func (ConsumerGroupDescribe) Shape() shape.Shape {
	return shape.Struct(shape.Besides(perSurvey), shape.Names(), shape.Int8)
}

func (h ConsumerGroupDescribe) Start(ctx context.Context, caller access.Caller, req *kmsg.ConsumerGroupDescribeRequest) conn.Wait {
	allowed, refused := sift(distinct(req.Groups), func(name string) bool { return caller.Passes(access.Describe, access.Group(name)) })
	req.Groups = allowed
	wait := h.Router.ask(ctx, caller, req)
	return then(wait, func(resp *kmsg.ConsumerGroupDescribeResponse) {
		hidden := func(topic string) bool { return !caller.Passes(access.Describe, access.Topic(topic)) }
		for i, g := range resp.Groups {
			switch {
			case slices.ContainsFunc(topicsShown(g), hidden):
				resp.Groups[i] = coordinator.RefusedConsumers(g.Group, kerr.TopicAuthorizationFailed)
				resp.Groups[i].ErrorMessage = new("the group reads a topic that the user may not describe")
			case req.IncludeAuthorizedOperations && g.ErrorCode == 0:
				resp.Groups[i].AuthorizedOperations = caller.Permitted(access.GroupOperations, access.Group(g.Group))
			}
		}
		for _, name := range refused {
			resp.Groups = append(resp.Groups, coordinator.RefusedConsumers(name, kerr.GroupAuthorizationFailed))
		}
	})
}

// topicsShown lists each topic that a description names, once.
func topicsShown(g kmsg.ConsumerGroupDescribeResponseGroup) []string {
	var topics []string
	for _, m := range g.Members {
		topics = append(topics, m.SubscribedTopics...)
		for _, t := range slices.Concat(m.Assignment.TopicPartitions, m.TargetAssignment.TopicPartitions) {
			topics = append(topics, t.Topic)
		}
	}
	return distinct(topics)
}

func (ConsumerGroupDescribe) EncodedSize(resp *kmsg.ConsumerGroupDescribeResponse) int {
	size := 0
	for _, g := range resp.Groups {
		for _, m := range g.Members {
			size += framing + len(m.MemberID) + len(m.ClientID) + len(m.ClientHost)
			for _, s := range []*string{m.InstanceID, m.RackID, m.SubscribedTopicRegex} {
				size += len(*cmp.Or(s, new("")))
			}
			for _, topic := range m.SubscribedTopics {
				size += len(topic)
			}
			for _, t := range slices.Concat(m.Assignment.TopicPartitions, m.TargetAssignment.TopicPartitions) {
				size += framing + len(t.Topic) + perIndex*len(t.Partitions)
			}
		}
	}
	return size
}

func (ConsumerGroupDescribe) FirstCode(resp *kmsg.ConsumerGroupDescribeResponse) int16 {
	var code int16
	for _, g := range resp.Groups {
		code = cmp.Or(code, g.ErrorCode)
	}
	return code
}
