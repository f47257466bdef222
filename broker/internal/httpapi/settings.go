package httpapi

import (
	"context"
	"net/http"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/metadata"
)

func (s *server) settings(r *http.Request) ([]api.Setting, error) {
	state, err := s.freshState(r.Context())
	return state.ListSettings(), err
}

func (s *server) configure(r *http.Request) ([]api.Setting, error) {
	changes, err := read[map[string]string](r)
	if err != nil {
		return nil, err
	}
	command := metadata.Command{Configure: &metadata.Configure{Set: changes}}
	if err := command.Configure.CheckRates(); err != nil {
		return nil, err
	}
	if err := s.checkNewStore(r.Context(), command); err != nil {
		return nil, err
	}
	if _, err := s.propose(r.Context(), command); err != nil {
		return nil, err
	}
	return s.Metadata.State().ListSettings(), nil
}

// checkNewStore tries the shared store that a command would change to. It leaves any other fault of the command to the quorum.
func (s *server) checkNewStore(ctx context.Context, command metadata.Command) error {
	now := s.Metadata.State()
	next, _, refusal := now.Apply(now.Index+1, command)
	changesStore := refusal == nil && next.Settings.Store != now.Settings.Store
	if !changesStore || next.Settings.Store.URL == "" {
		return nil
	}
	if err := s.Replicas.SharedStore().Check(ctx, next.Settings.Store); err != nil {
		return metadata.Errorf(metadata.InvalidConfig,
			"the shared store does not work: %v; check its address, and each node's credentials or mount", err)
	}
	return nil
}
