package httpapi

import (
	"context"
	"net/http"
	"slices"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/drain"
	"github.com/ebb/ebb/internal/metadata"
)

// nodesOfRack looks a rack up here and not on the controller, which may be of a release that cannot.
func (s *server) nodesOfRack(ctx context.Context, rack string, given api.JobOptions) (metadata.Nodes, error) {
	if rack == "" {
		return nil, metadata.Errorf(metadata.Invalid, "name a rack, as in ?rack=zone-a")
	}
	state, err := s.freshState(ctx)
	if err != nil {
		return nil, err
	}
	nodes, refusal := drain.NodesOfRack(state, rack, given)
	if refusal != nil {
		return nil, refusal
	}
	return nodes, nil
}

func (s *server) rackDrains(r *http.Request) ([]api.Job, error) {
	nodes, err := s.nodesOfRack(r.Context(), r.URL.Query().Get("rack"), api.JobOptions{})
	if err != nil {
		return nil, err
	}
	return s.describeEach(r.Context(), metadata.KindDrain, nodes)
}

func (s *server) cancelRackDrains(r *http.Request) ([]api.Job, error) {
	nodes, err := s.nodesOfRack(r.Context(), r.URL.Query().Get("rack"), api.JobOptions{})
	if err != nil {
		return nil, err
	}
	// The last in the queue goes first, so that no drain gets its turn in between.
	for _, id := range slices.Backward(nodes) {
		if err := s.proposeCancel(r.Context(), metadata.Cancel{Kind: metadata.KindDrain, Node: id}); err != nil {
			return nil, err
		}
	}
	return s.rackDrains(r)
}
