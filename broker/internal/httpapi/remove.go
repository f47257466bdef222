package httpapi

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/units"
)

func (s *server) remove(r *http.Request) (api.Removal, error) {
	id, err := node(r)
	if err != nil {
		return api.Removal{}, err
	}
	state, err := s.freshState(r.Context())
	if err != nil {
		return api.Removal{}, err
	}
	remove := metadata.Remove{Node: id, AcceptLoss: r.URL.Query().Get("accept_loss") == "true", At: time.Now()}
	if _, err := tryRemoval(state, remove); err != nil {
		return api.Removal{}, err
	}
	return s.commitRemoval(r.Context(), remove)
}

// removeSeveral takes a command for each node, so it first tries them all on a copy of the state.
// It passes over a node that is removed already, so that a request which was cut short can be repeated.
func (s *server) removeSeveral(r *http.Request) ([]api.Removal, error) {
	body, err := read[api.RemovalRequest](r)
	if err != nil {
		return nil, err
	}
	if len(body.Nodes) == 0 {
		return nil, metadata.Errorf(metadata.Invalid, "name the nodes to remove")
	}
	state, err := s.freshState(r.Context())
	if err != nil {
		return nil, err
	}
	named := metadata.NodesOf(slices.Compact(slices.Sorted(slices.Values(body.Nodes))))
	// This node goes last, since it can propose nothing once it is removed.
	inTurn := append(named.Without(s.Node), named.Within(metadata.Nodes{s.Node})...)
	var removes []metadata.Remove
	for _, id := range inTurn {
		if n := state.Node(id); n != nil && n.Removed {
			continue
		}
		remove := metadata.Remove{Node: id, AcceptLoss: body.AcceptLoss, At: time.Now()}
		state, err = tryRemoval(state, remove)
		if err != nil {
			return nil, fmt.Errorf("node %d cannot be removed, so none was: %w", id, err)
		}
		removes = append(removes, remove)
	}
	lost, err := s.commitRemovals(r.Context(), removes)
	var removals []api.Removal
	for _, id := range named {
		removals = append(removals, api.Removal{Node: int32(id), Lost: append([]string{}, lost[id]...)})
	}
	return removals, err
}

// tryRemoval returns the state as a removal would leave it.
func tryRemoval(state *metadata.State, remove metadata.Remove) (*metadata.State, error) {
	if unproven := state.Unproven(remove.Node); len(unproven) > 0 && !remove.AcceptLoss {
		refusal := metadata.Errorf(metadata.Conflict,
			"node %d may have newer records of %s than any other; start it, or give them up with --accept-loss",
			remove.Node, units.Count(len(unproven), "partition"))
		refusal.Partitions = unproven
		return nil, explain(refusal, holdsNeededCopy(state, remove.Node))
	}
	after, _, err := state.Apply(state.Index+1, metadata.Command{Remove: &remove})
	return after, explain(err, holdsNeededCopy(state, remove.Node))
}

// commitRemovals returns the partitions that were lost with each node. If the cluster has changed since the trial,
// the error says how far it got.
func (s *server) commitRemovals(ctx context.Context, removes []metadata.Remove) (map[ids.Node][]string, error) {
	lost := map[ids.Node][]string{}
	var done metadata.Nodes
	for _, remove := range removes {
		removal, err := s.commitRemoval(ctx, remove)
		if err != nil && len(done) > 0 {
			return nil, fmt.Errorf("after the removal of %s, that of node %d failed: %w", problem.Nodes(done), remove.Node, err)
		}
		if err != nil {
			return nil, err
		}
		lost[remove.Node] = removal.Lost
		done = append(done, remove.Node)
	}
	return lost, nil
}

func (s *server) commitRemoval(ctx context.Context, remove metadata.Remove) (api.Removal, error) {
	result, err := s.propose(ctx, metadata.Command{Remove: &remove})
	removal := api.Removal{Node: int32(remove.Node), Lost: append([]string{}, result.Lost...)}
	return removal, explain(err, holdsNeededCopy(s.Metadata.State(), remove.Node))
}

func holdsNeededCopy(state *metadata.State, id ids.Node) problem.Cause {
	cause := problem.Cause{
		Code:   api.OnlyCopyOffline,
		What:   fmt.Sprintf("node %d holds a copy that is needed", id),
		Remedy: fmt.Sprintf("run `ebb drain %d` while the node is up", id),
	}
	if n := state.Node(id); n != nil && n.Up {
		cause.Code = api.ReplicaDown // Nothing is offline, but a replica would be.
	}
	return cause
}
