package httpapi

import (
	"fmt"
	"net/http"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/release"
)

func (s *server) status(r *http.Request) (api.Status, error) {
	status := s.Controller.Status(r.Context())
	release.Annotate(&status, s.Upgrader.Glance(r.Context()))
	readdress(status, r)
	return status, nil
}

// ready tells load balancers and orchestrators whether to count on this node.
// It asks no other node, so a lost quorum does not turn every client away.
func (s *server) ready(w http.ResponseWriter, _ *http.Request) {
	if why := notReady(s.Metadata.State(), s.Node); why != "" {
		http.Error(w, why, http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ready")
}

func notReady(state *metadata.State, id ids.Node) string {
	switch n := state.Node(id); {
	case n.Stopping:
		return "stopping"
	case !n.Up:
		return "fenced"
	case n.Draining && state.JobFor(metadata.KindDrain, id).Phase == metadata.Done:
		return "drained"
	}
	for t, p := range state.Partitions() {
		if p.Leader != ids.NoNode && p.Settled().Has(id) && !p.ISR.Has(id) {
			return "catching up on " + t.PartitionName(p.ID.Index)
		}
	}
	return ""
}

func needed(id ids.Node) problem.Cause {
	return problem.Cause{
		Code: api.WritesBlocked,
		What: fmt.Sprintf("without node %d there would be too few current copies for a write", id),
		Remedy: fmt.Sprintf(
			"bring the other replicas back or out of maintenance, give the topic more replicas, or run `ebb drain %d`", id),
	}
}

func (s *server) maintenance(r *http.Request) (api.Maintenance, error) {
	id, err := node(r)
	if err != nil {
		return api.Maintenance{}, err
	}
	state, err := s.freshState(r.Context())
	if err != nil {
		return api.Maintenance{}, err
	}
	n, missing := state.Member(id)
	if missing != nil {
		return api.Maintenance{}, missing
	}
	out := api.Maintenance{Node: int32(id), On: n.Maintenance, Blockers: []api.Problem{}}
	for _, p := range state.Partitions() {
		out.LeadersLeft += metadata.FalseFirst(p.Leader == id)
	}
	if needs := state.Needing(id); len(needs) > 0 {
		out.Blockers = append(out.Blockers, needed(id).Problem(needs...))
	}
	silent, err := s.Controller.Silent(r.Context())
	silent = silent.Without(id)
	if len(silent) > 0 {
		out.Blockers = append(out.Blockers, problem.Cause{
			Code:   api.NodeDown,
			What:   problem.Nodes(silent) + " does not answer, so its copies and its vote cannot be counted on",
			Remedy: "wait until it answers or is fenced",
		}.Problem())
	}
	out.SafeToRestart = out.On && out.LeadersLeft == 0 && len(out.Blockers) == 0
	return out, err
}

func (s *server) setMaintenance(on bool) func(*http.Request) (api.Maintenance, error) {
	return func(r *http.Request) (api.Maintenance, error) {
		id, err := node(r)
		if err != nil {
			return api.Maintenance{}, err
		}
		command := metadata.Command{Maintenance: &metadata.Maintenance{Node: id, On: on}}
		if _, err := s.propose(r.Context(), command); err != nil {
			return api.Maintenance{}, explain(err, needed(id))
		}
		return s.maintenance(r)
	}
}
