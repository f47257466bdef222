package httpapi

import (
	"net/http"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/peer"
	"github.com/ebb/ebb/internal/problem"
)

// askDiscard has a node remove what it has set aside, or with true only list it.
const askDiscard peer.Method[bool, []api.Leftover] = "admin.discard"

func (s *server) acceptLoss(r *http.Request) ([]api.Loss, error) {
	request, err := read[api.LossRequest](r)
	if err != nil {
		return nil, err
	}
	return s.Controller.AcceptLoss(r.Context(), request)
}

func (s *server) leftovers(dryRun bool) func(*http.Request) ([]api.Leftover, error) {
	return func(r *http.Request) ([]api.Leftover, error) {
		id, err := node(r)
		if err != nil {
			return nil, err
		}
		state, err := s.freshState(r.Context())
		if err != nil {
			return nil, err
		}
		n, missing := state.Member(id)
		switch {
		case missing != nil:
			return nil, missing
		case !n.Up:
			return nil, metadata.Errorf(metadata.Conflict, "node %d is down; start it first", id)
		}
		if offline := offlineIn(state); len(offline) > 0 && !dryRun {
			refusal := metadata.Errorf(metadata.Conflict,
				"what node %d has set aside may be all that is left of a partition that is offline", id)
			refusal.Partitions = offline
			return nil, explain(refusal, problem.Cause{
				Code:   api.OnlyCopyOffline,
				What:   "offline",
				Remedy: "bring them back first; `ebb status` says how",
			})
		}
		leftovers, err := askDiscard.Call(r.Context(), s.Transport, id, dryRun)
		if peer.NotServed(err) {
			return nil, metadata.Errorf(metadata.Conflict,
				"node %d is starting, or runs an ebb that does not know this command; if so, upgrade it first", id)
		}
		return leftovers, err
	}
}

func offlineIn(state *metadata.State) (names []string) {
	for t, p := range state.Partitions() {
		if p.Leader == ids.NoNode {
			names = append(names, t.PartitionName(p.ID.Index))
		}
	}
	return names
}
