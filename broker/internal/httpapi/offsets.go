package httpapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/ebb/ebb/broker/internal/coordinator/group"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/lag"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
)

// askGroup is answered with nil if there is no such group.
const askGroup peer.Method[string, *api.GroupOffsets] = "group"

// group asks a group's coordinator for its offsets. The name is in the query, since a path cannot carry one such as "..".
func (s *server) group(r *http.Request) (*api.GroupOffsets, error) {
	if !r.URL.Query().Has("name") {
		return nil, metadata.Errorf(metadata.Invalid, "name a group, as in ?name=billing")
	}
	name := r.URL.Query().Get("name")
	missing := metadata.Errorf(metadata.NotFound, "there is no group %.300q", name)
	state, _ := s.latest(r.Context())
	_, p := state.Partition(s.Groups.PartitionOf(name))
	switch {
	case p == nil:
		return nil, missing
	case p.Leader == ids.NoNode:
		return nil, fmt.Errorf("the group has no coordinator, since %s is offline", state.Name(p.ID))
	}
	ctx, cancel := peer.WithPatience(r.Context(), gatherFor)
	defer cancel()
	found, err := askGroup.Call(ctx, s.Transport, p.Leader, name)
	switch {
	case peer.NotServed(err):
		return nil, metadata.Errorf(metadata.Conflict,
			"the group's coordinator, node %d, is starting or runs an older ebb; `ebb group describe` shows the offsets", p.Leader)
	case err != nil:
		return nil, fmt.Errorf("the group's coordinator, node %d, does not answer: %w", p.Leader, err)
	case found == nil:
		return nil, missing
	}
	return found, nil
}

// localGroup describes a group that this node coordinates.
func (s *server) localGroup(ctx context.Context, name string) (*api.GroupOffsets, error) {
	// The caller's own wait is gatherFor. A silent leader should cost it some lags, not the whole answer.
	ctx, cancel := context.WithTimeout(ctx, gatherFor/2)
	defer cancel()
	summaries, missing := s.Groups.Groups(ctx)
	state := s.Metadata.State()
	i := slices.IndexFunc(summaries, func(g group.Summary) bool { return g.Name == name })
	if i < 0 {
		if _, p := state.Partition(s.Groups.PartitionOf(name)); p == nil || p.Leader != s.Node {
			return nil, errors.New("the group is moving to another coordinator")
		}
		return nil, missing
	}
	g := summaries[i]
	topics := topicsOf(state, g)
	extents := s.extents(ctx, state, topics)
	out := &api.GroupOffsets{Group: s.atAGlance(state, g, extents), Partitions: []api.GroupOffset{}}
	for _, t := range topics {
		for _, p := range t.Partitions {
			out.Partitions = append(out.Partitions, offsetIn(g.Reading, t.Name, p.ID, extents))
		}
	}
	return out, nil
}

func offsetIn(reading lag.Group, topic string, p ids.Partition, extents map[ids.Partition]extent) api.GroupOffset {
	out := api.GroupOffset{Topic: topic, Partition: p.Index}
	if committed := reading.Committed(topic, p.Index); committed >= 0 {
		out.Committed = &committed
	}
	if e, known := extents[p]; known {
		out.End = new(int64(e.End))
		out.Lag = new(reading.Behind(topic, p.Index, int64(e.Start), int64(e.End)))
	}
	return out
}
