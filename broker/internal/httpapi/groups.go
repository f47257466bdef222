package httpapi

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"

	"github.com/ebb/ebb/broker/internal/coordinator/group"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/lag"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
)

const askGroups peer.Method[struct{}, []api.Group] = "groups"

func (s *server) groups(r *http.Request) (api.Groups, error) {
	coordinators := map[ids.Node]struct{}{}
	ctx, cancel := context.WithTimeout(r.Context(), gatherFor)
	defer cancel()
	state := s.Kafka.Fresh(ctx)
	if offsets := state.Topic(metadata.OffsetsTopic); offsets != nil {
		for _, p := range offsets.Partitions {
			coordinators[p.Leader] = struct{}{}
		}
	}
	due := len(coordinators)
	delete(coordinators, ids.NoNode)
	answers := gather(r.Context(), s.Transport, askGroups, coordinators)
	all := []api.Group{}
	for _, groups := range answers {
		all = append(all, groups...)
	}
	nameProtocols(all)
	slices.SortFunc(all, func(a, b api.Group) int { return cmp.Compare(a.Name, b.Name) })
	// During a handover two nodes may speak for one group.
	all = slices.CompactFunc(all, func(a, b api.Group) bool { return a.Name == b.Name })
	return api.Groups{Groups: all, Incomplete: len(answers) < due}, nil
}

// localGroups describes the groups that this node coordinates. With an error, some are missing.
func (s *server) localGroups(ctx context.Context) ([]api.Group, error) {
	// The caller's own wait is gatherFor. A silent leader should cost it a lag, not the whole list.
	ctx, cancel := context.WithTimeout(ctx, gatherFor/2)
	defer cancel()
	summaries, missing := s.Groups.Groups(ctx)
	state := s.Metadata.State()
	read := map[string]*metadata.Topic{}
	for _, g := range summaries {
		for _, t := range topicsOf(state, g) {
			read[t.Name] = t
		}
	}
	extents := s.extents(ctx, state, slices.Collect(maps.Values(read)))
	out := make([]api.Group, len(summaries))
	for i, g := range summaries {
		out[i] = s.atAGlance(state, g, extents)
	}
	return out, missing
}

// topicsOf lists, by name, those of a group's topics that exist.
func topicsOf(state *metadata.State, g group.Summary) []*metadata.Topic {
	var topics []*metadata.Topic
	for _, name := range g.Reading.Topics() {
		if t := state.Topic(name); t != nil {
			topics = append(topics, t)
		}
	}
	return topics
}

// atAGlance sums a group's lag up by topic.
func (s *server) atAGlance(state *metadata.State, g group.Summary, extents map[ids.Partition]extent) api.Group {
	lags := []api.Lag{}
	for _, t := range topicsOf(state, g) {
		lags = append(lags, topicLag(g.Reading, t, extents))
	}
	return api.Group{Name: g.Name, Protocol: g.Protocol, State: g.State, Members: g.Members, Coordinator: int32(s.Node), Topics: lags}
}

func topicLag(reading lag.Group, t *metadata.Topic, extents map[ids.Partition]extent) api.Lag {
	records := new(int64)
	for _, p := range t.Partitions {
		e, known := extents[p.ID]
		records = addKnown(records, reading.Behind(t.Name, p.ID.Index, int64(e.Start), int64(e.End)), known)
	}
	return api.Lag{Topic: t.Name, Records: records}
}
