package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/metadata"
)

func (s *session) createPartitions(ctx context.Context, req *kmsg.CreatePartitionsRequest) *kmsg.CreatePartitionsResponse {
	ctx, cancel := within(ctx, req.TimeoutMillis)
	defer cancel()
	state := s.Fresh(ctx)
	changes := make([]change, len(req.Topics))
	for i, asked := range req.Topics {
		t, err := s.topicFor(opAlter, state, named(asked.Topic))
		if changes[i].err = err; err != nil {
			continue
		}
		grow := &metadata.GrowTopic{ID: t.ID, Total: asked.Count}
		for _, a := range asked.Assignment {
			grow.Assignment = append(grow.Assignment, metadata.NodesOf(a.Replicas))
		}
		changes[i].command.GrowTopic = grow
	}
	refuseRepeats(changes, func(i int) string { return req.Topics[i].Topic })
	s.commit(ctx, changes, req.ValidateOnly)

	resp := kmsg.NewPtrCreatePartitionsResponse()
	for i, c := range changes {
		code, message := s.status(c.err)
		resp.Topics = append(resp.Topics, kmsg.CreatePartitionsResponseTopic{Topic: req.Topics[i].Topic, ErrorCode: code, ErrorMessage: message})
	}
	return resp
}
