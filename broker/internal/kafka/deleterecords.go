package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/ebb/ebb/internal/cluster"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/replication"
)

func (s *session) deleteRecords(ctx context.Context, req *kmsg.DeleteRecordsRequest) *kmsg.DeleteRecordsResponse {
	ctx, cancel := within(ctx, req.TimeoutMillis)
	defer cancel()
	resp, state := kmsg.NewPtrDeleteRecordsResponse(), s.fresh(ctx)
	var all errgroup.Group
	all.SetLimit(maxConcurrentChanges)
	for _, t := range req.Topics {
		results := make([]kmsg.DeleteRecordsResponseTopicPartition, len(t.Partitions))
		resp.Topics = append(resp.Topics, kmsg.DeleteRecordsResponseTopic{Topic: t.Topic, Partitions: results})
		for i, p := range t.Partitions {
			all.Go(func() error {
				start, err := s.trim(ctx, state, t.Topic, p.Partition, ids.Offset(p.Offset))
				if err != nil {
					start = ids.NoOffset
				}
				results[i] = kmsg.DeleteRecordsResponseTopicPartition{Partition: p.Partition, LowWatermark: int64(start), ErrorCode: s.code(err)}
				return nil
			})
		}
	}
	_ = all.Wait() // each has put its error in its result
	return resp
}

func (s *session) trim(ctx context.Context, state *cluster.State, topic string, index int32, before ids.Offset) (ids.Offset, error) {
	if err := s.need(opDelete, onTopic(topic)); err != nil {
		return 0, err
	}
	t, p, err := named(topic).partitionIn(state, index)
	switch {
	case err != nil:
		return 0, err
	case t.Internal():
		return 0, refuse(kerr.InvalidTopicException, "only ebb trims %s", t.Name)
	case !t.Config.Delete:
		return 0, refuse(kerr.PolicyViolation, "the cleanup.policy of %q does not include delete", t.Name)
	case before < latestOffset:
		return 0, replication.ErrOutOfRange
	}
	led, err := s.cfg.Replicas.Leader(ctx, p.ID, ids.NoEpoch)
	if err != nil {
		return 0, err
	}
	return led.DeleteRecords(ctx, before)
}
