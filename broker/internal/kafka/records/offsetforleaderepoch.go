package records

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/lookup"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/ids"
)

// OffsetForLeaderEpoch tells where an epoch ends, by which a consumer learns whether a log was truncated.
type OffsetForLeaderEpoch struct{ *Partitions }

func (OffsetForLeaderEpoch) Shape() shape.Shape {
	partitions := shape.List(shape.PerPartition, shape.KeptError, shape.Int32, shape.Int32, shape.Int32)
	return shape.Struct(shape.Since(3, shape.Int32), shape.List(shape.PerName, shape.Text, partitions))
}

func (OffsetForLeaderEpoch) AnswerCost(*kmsg.OffsetForLeaderEpochRequest) int { return 0 }

func (h OffsetForLeaderEpoch) Answer(
	ctx context.Context, caller access.Caller, req *kmsg.OffsetForLeaderEpochRequest,
) *kmsg.OffsetForLeaderEpochResponse {
	find := h.finder(caller, access.Describe)
	var parts []located
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			parts = append(parts, find.locate(ctx, lookup.Named(t.Topic), p.Partition, p.CurrentLeaderEpoch))
		}
	}
	find.awaitLeaders(ctx, len(parts), func(i int) *located { return &parts[i] })

	resp := kmsg.NewPtrOffsetForLeaderEpochResponse()
	for _, t := range req.Topics {
		rt := kmsg.OffsetForLeaderEpochResponseTopic{Topic: t.Topic}
		for i, p := range t.Partitions {
			epoch, end, err := parts[i].epochEnd(p.LeaderEpoch)
			if err != nil {
				epoch, end = -1, -1
			}
			rt.Partitions = append(rt.Partitions, kmsg.OffsetForLeaderEpochResponseTopicPartition{
				Partition:   p.Partition,
				ErrorCode:   h.codes.Code(err),
				LeaderEpoch: epoch,
				EndOffset:   int64(end),
			})
		}
		resp.Topics = append(resp.Topics, rt)
		parts = parts[len(t.Partitions):]
	}
	return resp
}

func (OffsetForLeaderEpoch) FirstCode(resp *kmsg.OffsetForLeaderEpochResponse) int16 {
	var code int16
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			code = cmp.Or(code, p.ErrorCode)
		}
	}
	return code
}

// epochEnd takes and returns an epoch as clients see it.
func (at *located) epochEnd(shown int32) (int32, ids.Offset, error) {
	if at.err != nil {
		return 0, 0, at.err
	}
	asked, former := at.shift.Own(shown)
	if former {
		return shown, 0, nil // nothing of the deleted topic is left
	}
	epoch, end, err := at.reader.EpochEnd(asked)
	return at.shift.Shown(epoch), end, err
}
