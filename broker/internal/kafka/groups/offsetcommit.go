package groups

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/fresh"
	"github.com/ebb/ebb/broker/internal/kafka/lookup"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/metadata"
)

// OffsetCommit stores how far a group has read.
type OffsetCommit struct {
	Router   *Router
	Metadata *fresh.Metadata
}

func (OffsetCommit) Shape() shape.Shape {
	partitions := shape.List(shape.PerPartition, shape.Int32, shape.Int64, shape.Since(6, shape.Int32), shape.Text)
	return shape.Struct(
		shape.Text,                  // group
		shape.Int32,                 // generation
		shape.Text,                  // member
		shape.Since(7, shape.Text),  // instance
		shape.Until(4, shape.Int64), // retention
		shape.List(shape.PerName, shape.Text, partitions),
	)
}

func (h OffsetCommit) Start(ctx context.Context, caller access.Caller, req *kmsg.OffsetCommitRequest) conn.Wait {
	if !caller.May(access.Read, access.Group(req.Group)) {
		resp := &kmsg.OffsetCommitResponse{}
		refuseCommits(resp, req.Topics, kerr.GroupAuthorizationFailed)
		return conn.AtOnce(resp)
	}
	allowed, refused := sift(req.Topics, func(t kmsg.OffsetCommitRequestTopic) bool {
		return caller.May(access.Read, access.Topic(t.Topic))
	})
	req.Topics = allowed
	unshiftEpochs(h.Metadata.State(), req)
	wait := h.Router.ask(ctx, caller, req)
	return then(wait, func(resp *kmsg.OffsetCommitResponse) { refuseCommits(resp, refused, kerr.TopicAuthorizationFailed) })
}

func (OffsetCommit) EncodedSize(*kmsg.OffsetCommitResponse) int { return 0 }

func (OffsetCommit) FirstCode(resp *kmsg.OffsetCommitResponse) int16 {
	var code int16
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			code = cmp.Or(code, p.ErrorCode)
		}
	}
	return code
}

func unshiftEpochs(state *metadata.State, req *kmsg.OffsetCommitRequest) {
	for _, t := range req.Topics {
		shift := lookup.ShiftOf(state.Topic(t.Topic))
		for i := range t.Partitions {
			t.Partitions[i].LeaderEpoch = shift.ToCommitted(t.Partitions[i].LeaderEpoch)
		}
	}
}

func refuseCommits(resp *kmsg.OffsetCommitResponse, topics []kmsg.OffsetCommitRequestTopic, why *kerr.Error) {
	for _, t := range topics {
		rt := kmsg.OffsetCommitResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			rt.Partitions = append(rt.Partitions, kmsg.OffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: why.Code})
		}
		resp.Topics = append(resp.Topics, rt)
	}
}
