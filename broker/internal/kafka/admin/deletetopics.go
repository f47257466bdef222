package admin

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/lookup"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// DeleteTopics deletes topics, by name or by id.
type DeleteTopics struct{ Cluster }

func (DeleteTopics) Shape() shape.Shape {
	return shape.Struct(shape.Until(5, shape.Names()), shape.Since(6, shape.List(shape.PerName, shape.Text, shape.UUID)), shape.Int32)
}

func (DeleteTopics) AnswerCost(*kmsg.DeleteTopicsRequest) int { return 0 }

func (h DeleteTopics) Answer(ctx context.Context, caller access.Caller, req *kmsg.DeleteTopicsRequest) *kmsg.DeleteTopicsResponse {
	ctx, cancel := conn.Within(ctx, req.TimeoutMillis)
	defer cancel()
	state := h.Metadata.Fresh(ctx)
	for _, name := range req.TopicNames { // below version 6
		req.Topics = append(req.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	resp := &kmsg.DeleteTopicsResponse{Topics: make([]kmsg.DeleteTopicsResponseTopic, len(req.Topics))}
	changes := make([]change, len(req.Topics))
	refs := make([]lookup.Topic, len(req.Topics))
	for i, asked := range req.Topics {
		hasName := asked.Topic != nil
		hasID := asked.TopicID != ids.Topic{}
		refs[i] = lookup.Topic{ID: asked.TopicID, ByID: true}
		if hasName {
			refs[i] = lookup.Named(*asked.Topic)
		}
		t, err := caller.TopicFor(access.Delete, state, refs[i])
		if hasName == hasID {
			err = codes.Refuse(kerr.InvalidRequest, "give a topic's name or its id, not both")
		}
		if err != nil {
			changes[i].err = err
			resp.Topics[i] = kmsg.DeleteTopicsResponseTopic{Topic: asked.Topic, TopicID: asked.TopicID}
			continue
		}
		changes[i].command.DeleteTopic = &metadata.DeleteTopic{ID: t.ID}
		resp.Topics[i] = kmsg.DeleteTopicsResponseTopic{Topic: &t.Name, TopicID: t.ID}
	}
	refuseRepeats(changes, func(i int) lookup.Topic { return refs[i] })
	h.commit(ctx, changes, false)
	for i, c := range changes {
		resp.Topics[i].ErrorCode, resp.Topics[i].ErrorMessage = h.Codes.Status(c.err)
	}
	return resp
}

func (DeleteTopics) FirstCode(resp *kmsg.DeleteTopicsResponse) int16 {
	var code int16
	for _, t := range resp.Topics {
		code = cmp.Or(code, t.ErrorCode)
	}
	return code
}
