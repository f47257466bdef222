package records

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/ebb/ebb/broker/internal/audit"
	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/lookup"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/replication"
)

// DeleteRecords trims partitions from their start.
type DeleteRecords struct{ *Partitions }

func (DeleteRecords) Shape() shape.Shape {
	partitions := shape.List(shape.PerPartition, shape.KeptError, shape.Int32, shape.Int64)
	return shape.Struct(shape.List(shape.PerName, shape.Text, partitions), shape.Int32)
}

func (DeleteRecords) AnswerCost(*kmsg.DeleteRecordsRequest) int { return 0 }

func (h DeleteRecords) Answer(ctx context.Context, caller access.Caller, req *kmsg.DeleteRecordsRequest) *kmsg.DeleteRecordsResponse {
	ctx, cancel := conn.Within(ctx, req.TimeoutMillis)
	defer cancel()
	find := h.finder(caller, access.Delete)
	find.state = h.metadata.Fresh(ctx)
	var parts []located
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			at := located{err: checkTrim(caller, find.state, t.Topic, p.Partition, ids.Offset(p.Offset))}
			if at.err == nil {
				at = find.locate(ctx, lookup.Named(t.Topic), p.Partition, int32(ids.NoEpoch))
			}
			parts = append(parts, at)
		}
	}
	find.awaitLeaders(ctx, len(parts), func(i int) *located { return &parts[i] })

	resp := kmsg.NewPtrDeleteRecordsResponse()
	var all errgroup.Group
	all.SetLimit(conn.MaxConcurrentChanges)
	for _, t := range req.Topics {
		results := make([]kmsg.DeleteRecordsResponseTopicPartition, len(t.Partitions))
		resp.Topics = append(resp.Topics, kmsg.DeleteRecordsResponseTopic{Topic: t.Topic, Partitions: results})
		for i, p := range t.Partitions {
			at := parts[i]
			all.Go(func() error {
				start, err := h.trim(ctx, find.arrived, at, ids.Offset(p.Offset))
				if err != nil {
					start = ids.NoOffset
				}
				results[i].Partition = p.Partition
				results[i].LowWatermark = int64(start)
				results[i].ErrorCode = h.codes.Code(err)
				return nil
			})
		}
		parts = parts[len(t.Partitions):]
	}
	_ = all.Wait() // each has put its error in its result
	return resp
}

func (DeleteRecords) FirstCode(resp *kmsg.DeleteRecordsResponse) int16 {
	var code int16
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			code = cmp.Or(code, p.ErrorCode)
		}
	}
	return code
}

func (DeleteRecords) Changes(req *kmsg.DeleteRecordsRequest, resp *kmsg.DeleteRecordsResponse) (changes conn.Changes) {
	for i, t := range resp.Topics {
		var outcomes conn.ByOutcome
		for j, result := range t.Partitions {
			before := max(result.LowWatermark, req.Topics[i].Partitions[j].Offset)
			outcomes.Add(fmt.Sprintf("%d=%d", result.Partition, before), result.ErrorCode)
		}
		changes.AddEach(audit.Event{Kind: metadata.EntryRoutine, Action: "delete records", Subject: t.Topic}, outcomes)
	}
	return changes
}

// trim returns the partition's new start.
func (h DeleteRecords) trim(ctx context.Context, arrived time.Time, at located, before ids.Offset) (ids.Offset, error) {
	if at.err != nil {
		return ids.NoOffset, at.err
	}
	// The leadership has been waited for already, under a deadline of its own.
	writer, err := h.replicas.Writer(h.expired, arrived, at.id)
	if err != nil {
		return ids.NoOffset, err
	}
	return writer.DeleteRecords(ctx, before)
}

func checkTrim(caller access.Caller, state *metadata.State, topic string, index int32, before ids.Offset) error {
	if err := caller.Need(access.Delete, access.Topic(topic)); err != nil {
		return err
	}
	t, _, err := lookup.Named(topic).PartitionIn(state, index)
	switch {
	case err != nil:
		return err
	case t.Restoring != "":
		return replication.ErrRestoring
	case t.Internal():
		return codes.Refuse(kerr.InvalidTopicException, "only ebb trims %s", t.Name)
	case !t.Config.Delete:
		return codes.Refuse(kerr.PolicyViolation, "the cleanup.policy of %q does not include delete", t.Name)
	case before < latestOffset:
		return replication.ErrOutOfRange
	}
	return nil
}
