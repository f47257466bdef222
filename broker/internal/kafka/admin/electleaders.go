package admin

import (
	"cmp"
	"context"
	"slices"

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

// These are the kinds of election.
const (
	preferredElection = 0
	uncleanElection   = 1
)

// ElectLeaders hands partitions to their preferred leaders. It refuses every unclean election.
type ElectLeaders struct{ Cluster }

func (ElectLeaders) Shape() shape.Shape {
	partitions := shape.Values(shape.PerPartition, shape.Both(shape.SentError, shape.Int32))
	return shape.Struct(shape.Since(1, shape.Int8), shape.List(shape.PerName, shape.Text, partitions), shape.Int32)
}

func (h ElectLeaders) AnswerCost(*kmsg.ElectLeadersRequest) int { return h.costOfAllPartitions() }

func (h ElectLeaders) Answer(ctx context.Context, caller access.Caller, req *kmsg.ElectLeadersRequest) *kmsg.ElectLeadersResponse {
	ctx, cancel := conn.Within(ctx, req.TimeoutMillis)
	defer cancel()
	state := h.Metadata.Fresh(ctx)
	resp := kmsg.NewPtrElectLeadersResponse()
	if req.ElectionType != preferredElection && req.ElectionType != uncleanElection {
		resp.ErrorCode = kerr.InvalidRequest.Code
		return resp
	}
	denied := caller.Need(access.Alter, metadata.Whole())
	resp.ErrorCode = h.Codes.Code(denied)
	if req.Topics == nil && denied == nil {
		req.Topics = electionsNeeded(state, req.ElectionType)
	}
	var wanted []ids.Partition
	var waiting []*kmsg.ElectLeadersResponseTopicPartition
	for _, t := range req.Topics {
		results := make([]kmsg.ElectLeadersResponseTopicPartition, len(t.Partitions))
		resp.Topics = append(resp.Topics, kmsg.ElectLeadersResponseTopic{Topic: t.Topic, Partitions: results})
		for i, index := range t.Partitions {
			_, p, unknown := lookup.Named(t.Topic).PartitionIn(state, index)
			err := cmp.Or(denied, unknown)
			if err == nil {
				err = checkElection(state, p, req.ElectionType)
			}
			if err == nil {
				wanted = append(wanted, p.ID)
				waiting = append(waiting, &results[i])
			}
			results[i].Partition = index
			results[i].ErrorCode, results[i].ErrorMessage = h.Codes.Status(err)
		}
	}
	if len(wanted) == 0 {
		return resp
	}
	state, err := h.prefer(ctx, wanted)
	for i, id := range wanted {
		if !ledAsPreferred(state, id) {
			waiting[i].ErrorCode, waiting[i].ErrorMessage = h.Codes.Status(err)
		}
	}
	return resp
}

func (ElectLeaders) FirstCode(resp *kmsg.ElectLeadersResponse) int16 {
	code := resp.ErrorCode
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			code = cmp.Or(code, p.ErrorCode)
		}
	}
	return code
}

func needsElection(p *metadata.Partition, kind int8) bool {
	if p.Leader == ids.NoNode {
		return true
	}
	return kind == preferredElection && p.Leader != p.Replicas[0]
}

func electionsNeeded(state *metadata.State, kind int8) []kmsg.ElectLeadersRequestTopic {
	var topics []kmsg.ElectLeadersRequestTopic
	for t := range state.TopicsByName() {
		needed := kmsg.ElectLeadersRequestTopic{Topic: t.Name}
		for _, p := range t.Partitions {
			if needsElection(p, kind) {
				needed.Partitions = append(needed.Partitions, p.ID.Index)
			}
		}
		if len(needed.Partitions) > 0 {
			topics = append(topics, needed)
		}
	}
	return topics
}

func checkElection(state *metadata.State, p *metadata.Partition, kind int8) error {
	if !needsElection(p, kind) {
		return codes.Refuse(kerr.ElectionNotNeeded, "node %d leads already", p.Leader)
	}
	if kind == uncleanElection {
		return codes.Refuse(kerr.EligibleLeadersNotAvailable, "ebb gives up acknowledged records only on `ebb node remove --accept-loss`")
	}
	if next, _ := state.Successor(p); next != p.Replicas[0] {
		return codes.Refuse(kerr.PreferredLeaderNotAvailable, "node %d is not in sync, or is not taking leaderships", p.Replicas[0])
	}
	return nil
}

// prefer has the leaders hand over, and waits for that. It returns the last state that it saw.
func (h ElectLeaders) prefer(ctx context.Context, partitions []ids.Partition) (*metadata.State, error) {
	_, err := h.Metadata.Propose(ctx, metadata.Command{Prefer: &metadata.Prefer{Partitions: partitions}})
	for {
		changed := h.Metadata.Changed()
		state := h.Metadata.State()
		pending := slices.ContainsFunc(partitions, func(id ids.Partition) bool { return !ledAsPreferred(state, id) })
		if err != nil || !pending {
			return state, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
}

// ledAsPreferred holds for a deleted partition too, for which there is no point in waiting.
func ledAsPreferred(state *metadata.State, id ids.Partition) bool {
	_, p := state.Partition(id)
	return p == nil || !needsElection(p, preferredElection)
}
