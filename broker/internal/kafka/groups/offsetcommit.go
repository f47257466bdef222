package groups

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator"
	"github.com/ebb/ebb/broker/internal/coordinator/group"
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
		shape.List(shape.PerName, topicBy(group.CommitByID), partitions),
	)
}

func (h OffsetCommit) Start(ctx context.Context, caller access.Caller, req *kmsg.OffsetCommitRequest) conn.Wait {
	if !caller.Passes(access.Read, access.Group(req.Group)) {
		return conn.AtOnce(coordinator.Refusal(req, kerr.GroupAuthorizationFailed))
	}
	names := newNamer(h.Metadata, req.Version >= group.CommitByID)
	for i, t := range req.Topics {
		req.Topics[i].Topic = names.name(ctx, t.Topic, t.TopicID)
	}
	var refused kmsg.OffsetCommitRequest
	req.Topics, refused.Topics = sift(req.Topics, func(t kmsg.OffsetCommitRequestTopic) bool {
		return names.allows(caller, t.Topic)
	})
	denied := group.CommitAnswer(&refused, func(topic string, _ *kmsg.OffsetCommitRequestTopicPartition) *kerr.Error {
		return names.refusal(topic)
	})
	unshiftEpochs(names.state, req)
	wait := h.Router.ask(ctx, caller, req)
	return then(wait, func(resp *kmsg.OffsetCommitResponse) { resp.Topics = append(resp.Topics, denied.Topics...) })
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
