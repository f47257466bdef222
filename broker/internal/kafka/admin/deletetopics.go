package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

func (s *session) deleteTopics(ctx context.Context, req *kmsg.DeleteTopicsRequest) *kmsg.DeleteTopicsResponse {
	ctx, cancel := within(ctx, req.TimeoutMillis)
	defer cancel()
	state := s.Fresh(ctx)
	for _, name := range req.TopicNames { // below version 6
		req.Topics = append(req.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	resp := &kmsg.DeleteTopicsResponse{Topics: make([]kmsg.DeleteTopicsResponseTopic, len(req.Topics))}
	changes, refs := make([]change, len(req.Topics)), make([]topicRef, len(req.Topics))
	for i, asked := range req.Topics {
		rt := &resp.Topics[i]
		rt.Topic, rt.TopicID = asked.Topic, asked.TopicID
		if refs[i] = (topicRef{id: asked.TopicID, byID: true}); asked.Topic != nil {
			refs[i] = named(*asked.Topic)
		}
		t, err := s.topicFor(opDelete, state, refs[i])
		if (asked.Topic == nil) == (asked.TopicID == ids.Topic{}) {
			err = refuse(kerr.InvalidRequest, "give a topic's name or its id, not both")
		}
		if changes[i].err = err; err == nil {
			changes[i].command.DeleteTopic = &metadata.DeleteTopic{ID: t.ID}
			rt.Topic, rt.TopicID = &t.Name, t.ID
		}
	}
	refuseRepeats(changes, func(i int) topicRef { return refs[i] })
	s.commit(ctx, changes, false)
	for i, c := range changes {
		resp.Topics[i].ErrorCode, resp.Topics[i].ErrorMessage = s.status(c.err)
	}
	return resp
}
