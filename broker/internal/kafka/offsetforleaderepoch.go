package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/ids"
)

func (s *session) offsetForLeaderEpoch(ctx context.Context, req *kmsg.OffsetForLeaderEpochRequest) *kmsg.OffsetForLeaderEpochResponse {
	ctx, cancel := context.WithTimeout(ctx, maxHold)
	defer cancel()
	resp, find := kmsg.NewPtrOffsetForLeaderEpochResponse(), s.lookup(opDescribe)
	for _, t := range req.Topics {
		rt := kmsg.OffsetForLeaderEpochResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			epoch, end := ids.NoEpoch, ids.NoOffset
			_, led, err := find.leader(ctx, named(t.Topic), p.Partition, p.CurrentLeaderEpoch)
			if err == nil {
				epoch, end, err = led.EpochEnd(ids.Epoch(p.LeaderEpoch))
			}
			r := kmsg.OffsetForLeaderEpochResponseTopicPartition{Partition: p.Partition, ErrorCode: s.code(err), LeaderEpoch: -1, EndOffset: -1}
			if err == nil {
				r.LeaderEpoch, r.EndOffset = int32(epoch), int64(end)
			}
			rt.Partitions = append(rt.Partitions, r)
		}
		resp.Topics = append(resp.Topics, rt)
	}
	return resp
}
