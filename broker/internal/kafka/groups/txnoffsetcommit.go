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
)

// firstWithAbortable is the version of TxnOffsetCommit that knows TRANSACTION_ABORTABLE.
const firstWithAbortable = 4

// TxnOffsetCommit stores how far a group has read, if a transaction commits.
type TxnOffsetCommit struct {
	Router   *Router
	Metadata *fresh.Metadata
}

func (TxnOffsetCommit) Shape() shape.Shape {
	partitions := shape.List(shape.PerPartition, shape.Int32, shape.Int64, shape.Since(2, shape.Int32), shape.Text)
	return shape.Struct(
		shape.Text, shape.Text, // transactional id and group
		shape.Int64, shape.Int16, // producer and epoch
		shape.Since(3, shape.Int32), // generation
		shape.Since(3, shape.Text),  // member
		shape.Since(3, shape.Text),  // instance
		shape.List(shape.PerName, topicBy(group.PendingByID), partitions),
	)
}

func (h TxnOffsetCommit) Start(ctx context.Context, caller access.Caller, req *kmsg.TxnOffsetCommitRequest) conn.Wait {
	switch {
	case !caller.Passes(access.Write, access.TransactionalID(req.TransactionalID)):
		return conn.AtOnce(coordinator.Refusal(req, kerr.TransactionalIDAuthorizationFailed))
	case !caller.Passes(access.Read, access.Group(req.Group)):
		return conn.AtOnce(coordinator.Refusal(req, kerr.GroupAuthorizationFailed))
	}
	names := newNamer(h.Metadata, req.Version >= group.PendingByID)
	for i, t := range req.Topics {
		req.Topics[i].Topic = names.name(ctx, t.Topic, t.TopicID)
	}
	var refused kmsg.TxnOffsetCommitRequest
	req.Topics, refused.Topics = sift(req.Topics, func(t kmsg.TxnOffsetCommitRequestTopic) bool {
		return names.allows(caller, t.Topic)
	})
	denied := group.PendingAnswer(&refused, func(topic string, _ *kmsg.TxnOffsetCommitRequestTopicPartition) *kerr.Error {
		return names.refusal(topic)
	})
	for _, t := range req.Topics {
		shift := lookup.ShiftOf(names.state.Topic(t.Topic))
		for i := range t.Partitions {
			t.Partitions[i].LeaderEpoch = shift.ToCommitted(t.Partitions[i].LeaderEpoch)
		}
	}
	return then(h.Router.ask(ctx, caller, req), func(resp *kmsg.TxnOffsetCommitResponse) {
		if req.Version < firstWithAbortable {
			replaceCode(resp, kerr.TransactionAbortable, kerr.InvalidTxnState)
		}
		resp.Topics = append(resp.Topics, denied.Topics...)
	})
}

func replaceCode(resp *kmsg.TxnOffsetCommitResponse, unknown, known *kerr.Error) {
	for _, t := range resp.Topics {
		for i, p := range t.Partitions {
			if p.ErrorCode == unknown.Code {
				t.Partitions[i].ErrorCode = known.Code
			}
		}
	}
}

func (TxnOffsetCommit) EncodedSize(*kmsg.TxnOffsetCommitResponse) int { return 0 }

func (TxnOffsetCommit) FirstCode(resp *kmsg.TxnOffsetCommitResponse) int16 {
	var code int16
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			code = cmp.Or(code, p.ErrorCode)
		}
	}
	return code
}
