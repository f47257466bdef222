package kafka

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// The kinds of election.
const (
	preferredElection = 0
	uncleanElection   = 1
)

func (s *session) electLeaders(ctx context.Context, req *kmsg.ElectLeadersRequest) *kmsg.ElectLeadersResponse {
	ctx, cancel := within(ctx, req.TimeoutMillis)
	defer cancel()
	resp, state := kmsg.NewPtrElectLeadersResponse(), s.Fresh(ctx)
	if req.ElectionType != preferredElection && req.ElectionType != uncleanElection {
		resp.ErrorCode = kerr.InvalidRequest.Code
		return resp
	}
	denied := s.need(opAlter, metadata.Whole())
	if resp.ErrorCode = s.code(denied); req.Topics == nil && denied == nil {
		req.Topics = electionsNeeded(state, req.ElectionType)
	}
	var wanted []ids.Partition
	var waiting []*kmsg.ElectLeadersResponseTopicPartition
	for _, t := range req.Topics {
		results := make([]kmsg.ElectLeadersResponseTopicPartition, len(t.Partitions))
		resp.Topics = append(resp.Topics, kmsg.ElectLeadersResponseTopic{Topic: t.Topic, Partitions: results})
		for i, index := range t.Partitions {
			_, p, err := named(t.Topic).partitionIn(state, index)
			if err = cmp.Or(denied, err); err == nil {
				err = checkElection(state, p, req.ElectionType)
			}
			if err == nil {
				wanted, waiting = append(wanted, p.ID), append(waiting, &results[i])
			}
			results[i].Partition = index
			results[i].ErrorCode, results[i].ErrorMessage = s.status(err)
		}
	}
	if len(wanted) > 0 {
		state, err := s.prefer(ctx, wanted)
		for i, id := range wanted {
			if !ledAsPreferred(state, id) {
				waiting[i].ErrorCode, waiting[i].ErrorMessage = s.status(err)
			}
		}
	}
	return resp
}

func needsElection(p *metadata.Partition, kind int8) bool {
	return p.Leader == ids.NoNode || kind == preferredElection && p.Leader != p.Replicas[0]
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
		return refuse(kerr.ElectionNotNeeded, "node %d leads already", p.Leader)
	}
	if kind == uncleanElection {
		return refuse(kerr.EligibleLeadersNotAvailable, "ebb gives up acknowledged records only on `ebb node remove --accept-loss`")
	}
	if next, _ := state.Successor(p); next != p.Replicas[0] {
		return refuse(kerr.PreferredLeaderNotAvailable, "node %d is not in sync, or is not taking leaderships", p.Replicas[0])
	}
	return nil
}

// prefer has the leaders hand over, and waits for that. It returns the last state that it saw.
func (s *session) prefer(ctx context.Context, partitions []ids.Partition) (*metadata.State, error) {
	_, err := s.cfg.Metadata.Propose(ctx, metadata.Command{Prefer: &metadata.Prefer{Partitions: partitions}})
	for {
		changed, state := s.cfg.Metadata.Changed(), s.cfg.Metadata.State()
		if err != nil || !slices.ContainsFunc(partitions, func(id ids.Partition) bool { return !ledAsPreferred(state, id) }) {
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
