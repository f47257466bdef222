package groups

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
)

// OffsetDelete has a group forget committed offsets.
type OffsetDelete struct{ Router *Router }

func (OffsetDelete) Shape() shape.Shape {
	return shape.Struct(shape.Text, shape.List(shape.PerName, shape.Text, shape.List(shape.PerPartition, shape.Int32)))
}

func (h OffsetDelete) Start(ctx context.Context, caller access.Caller, req *kmsg.OffsetDeleteRequest) conn.Wait {
	allowed, refused := sift(req.Topics, func(t kmsg.OffsetDeleteRequestTopic) bool {
		return caller.Passes(access.Read, access.Topic(t.Topic))
	})
	req.Topics = allowed
	var wait conn.Wait
	if caller.Passes(access.Delete, access.Group(req.Group)) {
		wait = h.Router.ask(ctx, caller, req)
	} else {
		wait = conn.AtOnce(&kmsg.OffsetDeleteResponse{ErrorCode: kerr.GroupAuthorizationFailed.Code})
	}
	return then(wait, func(resp *kmsg.OffsetDeleteResponse) {
		for _, t := range refused {
			rt := kmsg.OffsetDeleteResponseTopic{Topic: t.Topic}
			for _, p := range t.Partitions {
				rp := kmsg.OffsetDeleteResponseTopicPartition{Partition: p.Partition, ErrorCode: kerr.TopicAuthorizationFailed.Code}
				rt.Partitions = append(rt.Partitions, rp)
			}
			resp.Topics = append(resp.Topics, rt)
		}
	})
}

func (OffsetDelete) EncodedSize(*kmsg.OffsetDeleteResponse) int { return 0 }

func (OffsetDelete) FirstCode(resp *kmsg.OffsetDeleteResponse) int16 {
	code := resp.ErrorCode
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			code = cmp.Or(code, p.ErrorCode)
		}
	}
	return code
}
