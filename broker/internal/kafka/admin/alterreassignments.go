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

// Reassigner starts moves, and cancels those whose list is nil. It returns the refusals.
type Reassigner interface {
	Reassign(context.Context, map[ids.Partition][]ids.Node) map[ids.Partition]error
}

// AlterReassignments starts and cancels moves of partitions.
type AlterReassignments struct {
	Cluster
	Reassigner Reassigner
}

func (AlterReassignments) Shape() shape.Shape {
	partitions := shape.List(shape.PerPartition, shape.SentError, shape.Int32, shape.Replicas())
	return shape.Struct(shape.Int32, shape.Since(1, shape.Int8), shape.List(shape.PerName, shape.Text, partitions))
}

func (AlterReassignments) AnswerCost(*kmsg.AlterPartitionAssignmentsRequest) int { return 0 }

func (h AlterReassignments) Answer(
	ctx context.Context, caller access.Caller, req *kmsg.AlterPartitionAssignmentsRequest,
) *kmsg.AlterPartitionAssignmentsResponse {
	ctx, cancel := conn.Within(ctx, req.TimeoutMillis)
	defer cancel()
	state := h.Metadata.Fresh(ctx)
	resp := kmsg.NewPtrAlterPartitionAssignmentsResponse()
	resp.AllowReplicationFactorChange = req.AllowReplicationFactorChange
	if err := caller.Need(access.Alter, metadata.Whole()); err != nil {
		resp.ErrorCode, resp.ErrorMessage = h.Codes.Status(err)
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
			_, p, err := lookup.Named(t.Topic).PartitionIn(state, asked.Partition)
			if err == nil && waiting[p.ID] != nil {
				err = codes.Refuse(kerr.InvalidRequest, "the partition is named twice")
			}
			if err == nil && to != nil {
				err = checkTarget(state, p, to, req.AllowReplicationFactorChange)
			}
			if err == nil {
				moves[p.ID] = to
				waiting[p.ID] = &results[i]
			}
			results[i].Partition = asked.Partition
			results[i].ErrorCode, results[i].ErrorMessage = h.Codes.Status(err)
		}
	}
	if len(moves) == 0 {
		return resp
	}
	refusals := h.Reassigner.Reassign(ctx, moves)
	for id, err := range refusals {
		waiting[id].ErrorCode, waiting[id].ErrorMessage = h.Codes.Status(err)
	}
	return resp
}

func (AlterReassignments) FirstCode(resp *kmsg.AlterPartitionAssignmentsResponse) int16 {
	code := resp.ErrorCode
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			code = cmp.Or(code, p.ErrorCode)
		}
	}
	return code
}

func checkTarget(state *metadata.State, p *metadata.Partition, to metadata.Nodes, anyFactor bool) error {
	if len(to) > len(state.Nodes) {
		return codes.Refuse(kerr.InvalidReplicaAssignment, "%d replicas are more than there are nodes", len(to))
	}
	if invalid := state.CheckReplicas(to, p.Replicas); invalid != nil {
		return invalid
	}
	if !anyFactor && len(to) != len(p.Target()) {
		return codes.Refuse(kerr.InvalidReplicationFactor, "the replication factor would go from %d to %d", len(p.Target()), len(to))
	}
	return nil
}
