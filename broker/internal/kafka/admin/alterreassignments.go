package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

func (s *session) alterReassignments(ctx context.Context, req *kmsg.AlterPartitionAssignmentsRequest) *kmsg.AlterPartitionAssignmentsResponse {
	ctx, cancel := within(ctx, req.TimeoutMillis)
	defer cancel()
	resp, state := kmsg.NewPtrAlterPartitionAssignmentsResponse(), s.Fresh(ctx)
	resp.AllowReplicationFactorChange = req.AllowReplicationFactorChange
	if resp.ErrorCode, resp.ErrorMessage = s.status(s.need(opAlter, metadata.Whole())); resp.ErrorCode != 0 {
		return resp
	}
	moves := map[ids.Partition][]ids.Node{}
	waiting := map[ids.Partition]*kmsg.AlterPartitionAssignmentsResponseTopicPartition{}
	for _, t := range req.Topics {
		results := make([]kmsg.AlterPartitionAssignmentsResponseTopicPartition, len(t.Partitions))
		resp.Topics = append(resp.Topics, kmsg.AlterPartitionAssignmentsResponseTopic{Topic: t.Topic, Partitions: results})
		for i, asked := range t.Partitions {
			var to metadata.Nodes
			if asked.Replicas != nil {
				to = metadata.NodesOf(asked.Replicas)
			}
			_, p, err := named(t.Topic).partitionIn(state, asked.Partition)
			if err == nil && waiting[p.ID] != nil {
				err = refuse(kerr.InvalidRequest, "the partition is named twice")
			}
			if err == nil && to != nil {
				err = checkTarget(state, p, to, req.AllowReplicationFactorChange)
			}
			if err == nil {
				moves[p.ID], waiting[p.ID] = to, &results[i]
			}
			results[i].Partition = asked.Partition
			results[i].ErrorCode, results[i].ErrorMessage = s.status(err)
		}
	}
	if len(moves) > 0 {
		for id, err := range s.cfg.Reassigner.Reassign(ctx, moves) {
			waiting[id].ErrorCode, waiting[id].ErrorMessage = s.status(err)
		}
	}
	return resp
}

func checkTarget(state *metadata.State, p *metadata.Partition, to metadata.Nodes, anyFactor bool) error {
	if len(to) > len(state.Nodes) {
		return refuse(kerr.InvalidReplicaAssignment, "%d replicas are more than there are nodes", len(to))
	}
	if invalid := state.CheckReplicas(to, p.Replicas); invalid != nil {
		return invalid
	}
	if !anyFactor && len(to) != len(p.Target()) {
		return refuse(kerr.InvalidReplicationFactor, "the replication factor would go from %d to %d", len(p.Target()), len(to))
	}
	return nil
}
