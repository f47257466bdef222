package kafka

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/replication"
)

func (s *session) deleteRecords(ctx context.Context, req *kmsg.DeleteRecordsRequest) *kmsg.DeleteRecordsResponse {
	ctx, cancel := within(ctx, req.TimeoutMillis)
	defer cancel()
	find := s.lookup(opDelete)
	find.state = s.Fresh(ctx)
	var parts []located
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			at := located{err: s.checkTrim(find.state, t.Topic, p.Partition, ids.Offset(p.Offset))}
			if at.err == nil {
				at = find.locate(ctx, named(t.Topic), p.Partition, int32(ids.NoEpoch))
			}
			parts = append(parts, at)
		}
	}
	find.awaitLeaders(ctx, len(parts), func(i int) *located { return &parts[i] })

	resp := kmsg.NewPtrDeleteRecordsResponse()
	var all errgroup.Group
	all.SetLimit(maxConcurrentChanges)
	for _, t := range req.Topics {
		results := make([]kmsg.DeleteRecordsResponseTopicPartition, len(t.Partitions))
		resp.Topics = append(resp.Topics, kmsg.DeleteRecordsResponseTopic{Topic: t.Topic, Partitions: results})
		for i, p := range t.Partitions {
			at := parts[i]
			all.Go(func() error {
				var start ids.Offset
				if at.err == nil {
					start, at.err = s.trim(ctx, find.arrived, at.id, ids.Offset(p.Offset))
				}
				if at.err != nil {
					start = ids.NoOffset
				}
				results[i] = kmsg.DeleteRecordsResponseTopicPartition{Partition: p.Partition, LowWatermark: int64(start), ErrorCode: s.code(at.err)}
				return nil
			})
		}
		parts = parts[len(t.Partitions):]
	}
	_ = all.Wait() // each has put its error in its result
	return resp
}

func (s *session) trim(ctx context.Context, arrived time.Time, id ids.Partition, before ids.Offset) (ids.Offset, error) {
	// The leadership has been waited for already, under a deadline of its own.
	writer, err := s.cfg.Replicas.Writer(s.expired, arrived, id)
	if err != nil {
		return ids.NoOffset, err
	}
	return writer.DeleteRecords(ctx, before)
}

func (s *session) checkTrim(state *metadata.State, topic string, index int32, before ids.Offset) error {
	if err := s.need(opDelete, onTopic(topic)); err != nil {
		return err
	}
	t, _, err := named(topic).partitionIn(state, index)
	switch {
	case err != nil:
		return err
	case t.Internal():
		return refuse(kerr.InvalidTopicException, "only ebb trims %s", t.Name)
	case !t.Config.Delete:
		return refuse(kerr.PolicyViolation, "the cleanup.policy of %q does not include delete", t.Name)
	case before < latestOffset:
		return replication.ErrOutOfRange
	}
	return nil
}
