package httpapi

import (
	"net/http"

	"github.com/ebb/ebb/client/api"
)

func (s *server) upgrade(r *http.Request) (api.Upgrade, error) {
	return s.Upgrader.Status(r.Context()), nil
}

func (s *server) finishUpgrade(r *http.Request) (api.Upgrade, error) {
	request, err := read[api.FinishRequest](r)
	if err != nil {
		return api.Upgrade{}, err
	}
	described, err := s.Upgrader.Finish(r.Context(), request.DryRun)
	if described.State == api.UpgradeBlocked && !described.Raised {
		return described, errRefused
	}
	return described, err
}
