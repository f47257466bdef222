package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/metadata"
)

// listReassignments shows every move, so that Kafka's tools show a drain too.
func (s *session) listReassignments(ctx context.Context, req *kmsg.ListPartitionReassignmentsRequest) *kmsg.ListPartitionReassignmentsResponse {
	asked := map[partitionName]bool{}
	for _, t := range req.Topics {
		for _, index := range t.Partitions {
			asked[partitionName{t.Topic, index}] = true
		}
	}
	resp, state := kmsg.NewPtrListPartitionReassignmentsResponse(), s.Fresh(ctx)
	if resp.ErrorCode, resp.ErrorMessage = s.status(s.need(opDescribe, metadata.Whole())); resp.ErrorCode != 0 {
		return resp
	}
	for t := range state.TopicsByName() {
		rt := kmsg.ListPartitionReassignmentsResponseTopic{Topic: t.Name}
		for _, p := range t.Partitions {
			if p.Move != nil && (req.Topics == nil || asked[partitionName{t.Name, p.ID.Index}]) {
				rt.Partitions = append(rt.Partitions, kmsg.ListPartitionReassignmentsResponseTopicPartition{
					Partition: p.ID.Index, Replicas: p.Replicas.Int32s(),
					AddingReplicas: p.Adding().Int32s(), RemovingReplicas: p.Removing().Int32s(),
				})
			}
		}
		if len(rt.Partitions) > 0 {
			resp.Topics = append(resp.Topics, rt)
		}
	}
	return resp
}
