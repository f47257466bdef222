package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/ids"
)

func (s *session) offsetForLeaderEpoch(ctx context.Context, req *kmsg.OffsetForLeaderEpochRequest) *kmsg.OffsetForLeaderEpochResponse {
	find := s.lookup(opDescribe)
	var parts []located
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			parts = append(parts, find.locate(ctx, named(t.Topic), p.Partition, p.CurrentLeaderEpoch))
		}
	}
	find.awaitLeaders(ctx, len(parts), func(i int) *located { return &parts[i] })

	resp := kmsg.NewPtrOffsetForLeaderEpochResponse()
	for _, t := range req.Topics {
		rt := kmsg.OffsetForLeaderEpochResponseTopic{Topic: t.Topic}
		for i, p := range t.Partitions {
			epoch, end, err := parts[i].epochEnd(p.LeaderEpoch)
			r := kmsg.OffsetForLeaderEpochResponseTopicPartition{Partition: p.Partition, ErrorCode: s.code(err), LeaderEpoch: -1, EndOffset: -1}
			if err == nil {
				r.LeaderEpoch, r.EndOffset = epoch, int64(end)
			}
			rt.Partitions = append(rt.Partitions, r)
		}
		resp.Topics = append(resp.Topics, rt)
		parts = parts[len(t.Partitions):]
	}
	return resp
}

// epochEnd takes and returns an epoch as clients see it.
func (at *located) epochEnd(shown int32) (int32, ids.Offset, error) {
	if at.err != nil {
		return 0, 0, at.err
	}
	asked, former := at.shift.own(shown)
	if former {
		return shown, 0, nil // nothing of the deleted topic is left
	}
	epoch, end, err := at.reader.EpochEnd(asked)
	return at.shift.shown(epoch), end, err
}
