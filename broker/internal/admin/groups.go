package admin

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/cluster"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/peer"
)

const askGroups peer.Method[struct{}, []api.Group] = "groups"

func (s *server) groups(r *http.Request) (api.Groups, error) {
	coordinators := map[ids.Node]struct{}{}
	if offsets := s.Metadata.State().Topic(cluster.OffsetsTopic); offsets != nil {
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
	slices.SortFunc(all, func(a, b api.Group) int { return cmp.Compare(a.Name, b.Name) })
	// During a handover two nodes may speak for one group.
	all = slices.CompactFunc(all, func(a, b api.Group) bool { return a.Name == b.Name })
	return api.Groups{Groups: all, Incomplete: len(answers) < due}, nil
}

// localGroups describes the groups that this node coordinates.
func (s *server) localGroups(ctx context.Context) []api.Group {
	// The caller's own wait is gatherFor. A silent leader should cost it a lag, not the whole list.
	ctx, cancel := context.WithTimeout(ctx, gatherFor/2)
	defer cancel()
	summaries, state := s.Groups.Groups(), s.Metadata.State()
	read := map[string]*cluster.Topic{}
	for _, g := range summaries {
		for _, c := range g.Offsets {
			if t := state.Topic(c.Topic); t != nil {
				read[c.Topic] = t
			}
		}
	}
	extents, out := s.extents(ctx, state, slices.Collect(maps.Values(read))), make([]api.Group, len(summaries))
	for i, g := range summaries {
		lags := []api.Lag{}
		for _, c := range g.Offsets {
			if read[c.Topic] == nil || c.Offset < 0 {
				continue
			}
			if len(lags) == 0 || lags[len(lags)-1].Topic != c.Topic {
				lags = append(lags, api.Lag{Topic: c.Topic, Records: new(int64)})
			}
			e, known := extents[ids.Partition{Topic: read[c.Topic].ID, Index: c.Partition}]
			last := &lags[len(lags)-1]
			last.Records = addKnown(last.Records, int64(max(e.End-c.Offset, 0)), known)
		}
		out[i] = api.Group{Name: g.Name, State: g.State, Members: g.Members, Coordinator: int32(s.Node), Topics: lags}
	}
	return out
}
