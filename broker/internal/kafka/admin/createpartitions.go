package admin

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/lookup"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/metadata"
)

// CreatePartitions adds partitions to topics.
type CreatePartitions struct{ Cluster }

func (CreatePartitions) Shape() shape.Shape {
	assignment := shape.List(shape.PerPartition, shape.Replicas())
	return shape.Struct(shape.List(shape.PerName, shape.Text, shape.Int32, assignment), shape.Int32, shape.Int8)
}

func (CreatePartitions) AnswerCost(req *kmsg.CreatePartitionsRequest) int {
	var most int32
	for _, t := range req.Topics {
		most = max(most, t.Count)
	}
	return costOfTrial(most)
}

func (h CreatePartitions) Answer(
	ctx context.Context, caller access.Caller, req *kmsg.CreatePartitionsRequest,
) *kmsg.CreatePartitionsResponse {
	ctx, cancel := conn.Within(ctx, req.TimeoutMillis)
	defer cancel()
	state := h.Metadata.Fresh(ctx)
	changes := make([]change, len(req.Topics))
	for i, asked := range req.Topics {
		t, err := caller.TopicFor(access.Alter, state, lookup.Named(asked.Topic))
		if err != nil {
			changes[i].err = err
			continue
		}
		grow := &metadata.GrowTopic{ID: t.ID, Total: asked.Count}
		for _, a := range asked.Assignment {
			grow.Assignment = append(grow.Assignment, metadata.NodesOf(a.Replicas))
		}
		changes[i].command.GrowTopic = grow
	}
	refuseRepeats(changes, func(i int) string { return req.Topics[i].Topic })
	h.commit(ctx, changes, req.ValidateOnly)

	resp := kmsg.NewPtrCreatePartitionsResponse()
	for i, c := range changes {
		rt := kmsg.CreatePartitionsResponseTopic{Topic: req.Topics[i].Topic}
		rt.ErrorCode, rt.ErrorMessage = h.Codes.Status(c.err)
		resp.Topics = append(resp.Topics, rt)
	}
	return resp
}

func (CreatePartitions) FirstCode(resp *kmsg.CreatePartitionsResponse) int16 {
	var code int16
	for _, t := range resp.Topics {
		code = cmp.Or(code, t.ErrorCode)
	}
	return code
}
