package groups

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/consumer"
	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
)

// ConsumerGroupHeartbeat is all that a member with group.protocol=consumer sends: it joins, reports, is assigned and leaves by it.
type ConsumerGroupHeartbeat struct{ Router *Router }

func (ConsumerGroupHeartbeat) Shape() shape.Shape {
	return shape.Struct(
		shape.Text, shape.Text, // group and member
		shape.Int32,            // epoch
		shape.Text, shape.Text, // instance and rack
		shape.Int32,                // rebalance timeout
		shape.Names(),              // topics
		shape.Since(1, shape.Text), // regular expression
		shape.Text,                 // assignor
		shape.List(shape.PerName, shape.UUID, shape.Values(shape.PerPartition, shape.Int32)),
	)
}

func (h ConsumerGroupHeartbeat) Start(ctx context.Context, caller access.Caller, req *kmsg.ConsumerGroupHeartbeatRequest) conn.Wait {
	if !caller.Passes(access.Read, access.Group(req.Group)) {
		return conn.AtOnce(&kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: kerr.GroupAuthorizationFailed.Code})
	}
	for _, topic := range req.SubscribedTopicNames {
		if !caller.Passes(access.Describe, access.Topic(topic)) {
			why := fmt.Sprintf("user %q is not allowed describe on topic %.300q", caller.User(), topic)
			return conn.AtOnce((&consumer.Refusal{Code: kerr.TopicAuthorizationFailed, Why: why}).Response())
		}
	}
	return h.Router.ask(ctx, caller, req)
}

func (ConsumerGroupHeartbeat) EncodedSize(resp *kmsg.ConsumerGroupHeartbeatResponse) int {
	if resp.Assignment == nil {
		return 0
	}
	size := 0
	for _, t := range resp.Assignment.Topics {
		size += framing + perIndex*len(t.Partitions)
	}
	return size
}

func (ConsumerGroupHeartbeat) FirstCode(resp *kmsg.ConsumerGroupHeartbeatResponse) int16 {
	return resp.ErrorCode
}
