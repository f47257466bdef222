package client

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/ebb/ebb/client/api"
)

func TestAFinishSaysWhetherItIsADryRun(t *testing.T) {
	c := dial(t, fakeNode(t, func(r *http.Request) (int, any) {
		var asked api.FinishRequest
		err := json.NewDecoder(r.Body).Decode(&asked)
		if err != nil || r.Method != http.MethodPost || r.URL.Path != "/v1/upgrade/finish" {
			t.Errorf("%s %s: %v", r.Method, r.URL, err)
		}
		return http.StatusOK, api.Upgrade{Raised: !asked.DryRun}
	}))
	for _, dryRun := range []bool{true, false} {
		if got, err := c.FinishUpgrade(t.Context(), dryRun); err != nil || got.Raised == dryRun {
			t.Errorf("with dryRun %v: %+v, %v", dryRun, got, err)
		}
	}
}

func TestABlockedFinishCarriesItsBlockers(t *testing.T) {
	blocked := api.Upgrade{State: api.UpgradeBlocked, Blockers: []api.Problem{{Code: api.Outdated, Message: "node 3 is old"}}}
	got, err := dial(t, always(t, http.StatusConflict, blocked)).FinishUpgrade(t.Context(), false)
	reasons, ok := errors.AsType[*api.Error](err)
	if !errors.Is(err, ErrRefused) || !ok || len(got.Blockers) != 1 {
		t.Fatalf("got %+v, %v", got, err)
	}
	if !strings.Contains(reasons.Message, "node 3 is old") || reasons.Problems[0].Code != api.Outdated {
		t.Errorf("the reasons are %+v", reasons)
	}
}

func TestOnlyABlockedFinishIsARefusal(t *testing.T) {
	blocked := api.Upgrade{State: api.UpgradeBlocked}
	if got, err := dial(t, always(t, http.StatusOK, blocked)).Upgrade(t.Context()); err != nil || got.State != api.UpgradeBlocked {
		t.Errorf("a status that is blocked: %+v, %v", got, err)
	}
	blocked.Raised = true
	if got, err := dial(t, always(t, http.StatusOK, blocked)).FinishUpgrade(t.Context(), false); err != nil || !got.Raised {
		t.Errorf("a finish after which the next level is blocked: %+v, %v", got, err)
	}
	noQuorum := dial(t, always(t, http.StatusServiceUnavailable, api.Error{Message: "no quorum"}))
	if _, err := noQuorum.FinishUpgrade(t.Context(), false); !errors.Is(err, ErrUnavailable) {
		t.Errorf("without a quorum: %v", err)
	}
}
