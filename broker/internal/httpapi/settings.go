package httpapi

import (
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
	command, now := metadata.Command{Configure: &metadata.Configure{Set: changes}}, s.Metadata.State()
	if err == nil {
		err = command.Configure.CheckRates()
	}
	if next, _, refused := now.Apply(now.Index+1, command); err == nil && refused == nil && next.Settings.Store != now.Settings.Store && next.Settings.Store.URL != "" {
		if failed := s.Replicas.SharedStore().Check(r.Context(), next.Settings.Store); failed != nil {
			err = metadata.Errorf(metadata.InvalidConfig, "the shared store does not work: %v; check its address, and each node's credentials or mount", failed)
		}
	}
	if err == nil {
		_, err = s.propose(r.Context(), command)
	}
	return s.Metadata.State().ListSettings(), err
}
