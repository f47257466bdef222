package coordinator

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/consumer"
	"github.com/ebb/ebb/broker/internal/coordinator/group"
	"github.com/ebb/ebb/broker/internal/coordinator/shard"
)

// beat takes a heartbeat of the consumer protocol.
func (c *Coordinator) beat(ctx context.Context, from Sender, req *kmsg.ConsumerGroupHeartbeatRequest) func() kmsg.Response {
	s := c.shards.Of(req.Group)
	b, refusal := c.prepareBeat(s, from, req)
	if refusal != nil {
		return func() kmsg.Response { return refusal.Response() }
	}
	refuse := func(err *kerr.Error) kmsg.Response { return Refusal(req, err) }
	weigh := func(m *group.Machine, now time.Time) (kmsg.Response, bool) { return m.ConsumerHeartbeat(now, b) }
	apply := func(m *group.Machine, now time.Time) kmsg.Response {
		resp, _ := weigh(m, now)
		return resp
	}
	switch {
	case req.MemberEpoch == consumer.Joining: // At this pace, a log that takes no writes keeps the newcomer out altogether.
		return shard.Ask(ctx, s, shard.AfterCommit, apply, refuse)
	case req.MemberEpoch < consumer.Joining: // A successor that misses a leave ends the member's session instead.
		return shard.Ask(ctx, s, shard.AfterCommitOrStall, apply, refuse)
	}
	return shard.Weigh(ctx, s, weigh, refuse)
}

// prepareBeat checks a heartbeat, and matches its member's regular expression outside the shard's lock.
func (c *Coordinator) prepareBeat(
	s *shard.Shard[*group.Machine], from Sender, req *kmsg.ConsumerGroupHeartbeatRequest,
) (consumer.Beat, *consumer.Refusal) {
	b := consumer.Beat{ConsumerGroupHeartbeatRequest: req, Client: from.Client}
	refusal := consumer.Check(req)
	switch {
	case refusal != nil || req.MemberEpoch < consumer.Joining:
		return b, refusal
	case req.SubscribedTopicRegex != nil:
		b.Pattern = *req.SubscribedTopicRegex
	case req.MemberEpoch != consumer.Joining:
		shard.Peek(s, func(m *group.Machine) { b.Pattern = m.Pattern(req.Group, req.MemberID) })
	}
	matched, err := c.patterns.match(b.Pattern, from)
	if err != nil {
		return b, &consumer.Refusal{Code: kerr.InvalidRegularExpression, Why: err.Error()}
	}
	b.Matched = matched
	return b, nil
}

func (c *Coordinator) describeConsumers(ctx context.Context, req *kmsg.ConsumerGroupDescribeRequest) func() kmsg.Response {
	type described = kmsg.ConsumerGroupDescribeResponseGroup
	wait := shard.Gather(req.Groups, func(name string) func() described {
		return shard.Ask(ctx, c.shards.Of(name), shard.AfterCommitOrStall,
			func(m *group.Machine, _ time.Time) described { return m.DescribeConsumers(name) },
			func(err *kerr.Error) described { return RefusedConsumers(name, err) })
	})
	return func() kmsg.Response { return &kmsg.ConsumerGroupDescribeResponse{Groups: wait()} }
}

// RefusedConsumers is a group of a ConsumerGroupDescribe response that is not described.
func RefusedConsumers(name string, err *kerr.Error) kmsg.ConsumerGroupDescribeResponseGroup {
	refused := kmsg.NewConsumerGroupDescribeResponseGroup()
	refused.Group = name
	refused.ErrorCode = err.Code
	return refused
}
