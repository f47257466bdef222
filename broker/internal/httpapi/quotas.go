package httpapi

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/units"
)

func (s *server) quotas(r *http.Request) ([]api.Quota, error) {
	state, err := s.freshState(r.Context())
	return listQuotas(state), err
}

func (s *server) changeQuota(r *http.Request) ([]api.Quota, error) {
	body, err := read[api.QuotaChange](r)
	if err != nil {
		return nil, err
	}
	if body.Produce == nil && body.Consume == nil {
		return nil, metadata.Errorf(metadata.Invalid, "nothing to change: give produce, consume or both")
	}
	produce, badProduce := quotaRate("produce", body.Produce)
	consume, badConsume := quotaRate("consume", body.Consume)
	if err := cmp.Or(badProduce, badConsume); err != nil {
		return nil, err
	}
	change := &metadata.ChangeQuota{Subject: metadata.Subject{User: body.User, ClientID: body.ClientID}, Produce: produce, Consume: consume}
	if _, err := s.propose(r.Context(), metadata.Command{ChangeQuota: change}); err != nil {
		return nil, err
	}
	return listQuotas(s.Metadata.State()), nil
}

func quotaRate(name string, typed *string) (*int64, error) {
	if typed == nil {
		return nil, nil
	}
	if strings.TrimSpace(*typed) == "" {
		return new(int64), nil
	}
	rate, err := units.ParseRate(*typed)
	if err != nil {
		return nil, metadata.Errorf(metadata.Invalid, "%s: %v", name, err)
	}
	return &rate, nil
}

func listQuotas(state *metadata.State) []api.Quota {
	list := make([]api.Quota, len(state.Quotas))
	for i, q := range state.Quotas {
		list[i] = api.Quota{User: q.User, ClientID: q.ClientID, Produce: q.Produce, Consume: q.Consume}
	}
	return list
}
