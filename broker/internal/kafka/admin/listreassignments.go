package admin

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/metadata"
)

// ListReassignments shows every move, so that Kafka's tools show a drain too.
type ListReassignments struct{ Cluster }

func (ListReassignments) Shape() shape.Shape { return shape.Struct(shape.Int32, shape.Topics()) }

func (h ListReassignments) AnswerCost(*kmsg.ListPartitionReassignmentsRequest) int {
	return h.costOfAllPartitions()
}

func (h ListReassignments) Answer(
	ctx context.Context, caller access.Caller, req *kmsg.ListPartitionReassignmentsRequest,
) *kmsg.ListPartitionReassignmentsResponse {
	state := h.Metadata.Fresh(ctx)
	resp := kmsg.NewPtrListPartitionReassignmentsResponse()
	if err := caller.Need(access.Describe, metadata.Whole()); err != nil {
		resp.ErrorCode, resp.ErrorMessage = h.Codes.Status(err)
		return resp
	}
	var asked selection
	if req.Topics != nil {
		asked = selection{}
	}
	for _, t := range req.Topics {
		asked.add(t.Topic, t.Partitions)
	}
	for t := range state.TopicsByName() {
		rt := kmsg.ListPartitionReassignmentsResponseTopic{Topic: t.Name}
		for _, p := range t.Partitions {
			if p.Move != nil && asked.has(t.Name, p.ID.Index) {
				rt.Partitions = append(rt.Partitions, kmsg.ListPartitionReassignmentsResponseTopicPartition{
					Partition:        p.ID.Index,
					Replicas:         p.Replicas.Int32s(),
					AddingReplicas:   p.Adding().Int32s(),
					RemovingReplicas: p.Removing().Int32s(),
				})
			}
		}
		if len(rt.Partitions) > 0 {
			resp.Topics = append(resp.Topics, rt)
		}
	}
	return resp
}

func (ListReassignments) FirstCode(resp *kmsg.ListPartitionReassignmentsResponse) int16 {
	return resp.ErrorCode
}
