package client

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/ebb/ebb/client/api"
)

// level1Node answers as commit 39cfd5a does. Its status lists itself as node 1, and node 2 at the other address.
func level1Node(t *testing.T, other string, otherIsUp bool) string {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /v1/status", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"healthy":true,"controller":1,"nodes":[{"id":1,"address":%q,"up":true},{"id":2,"address":%q,"up":%v}]}`,
			r.Host, other, otherIsUp)
	})
	// The tests send these calls only with a field that it does not know.
	for pattern, field := range map[string]string{"PUT /v1/drains/{node}": "to", "POST /v1/drains": "rack"} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprintf(w, `{"error":"the body is not the JSON object that this call takes: json: unknown field \"%s\"","problems":[]}`, field)
		})
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestANodeOfLevel1LeadsToANewerOne(t *testing.T) {
	old := level1Node(t, always(t, http.StatusOK, api.Upgrade{State: api.UpgradeReady}), true)
	if got, err := dial(t, old).Upgrade(t.Context()); err != nil || got.State != api.UpgradeReady {
		t.Errorf("the status: %+v, %v", got, err)
	}
	if got, err := dial(t, old).FinishUpgrade(t.Context(), true); err != nil || got.State != api.UpgradeReady {
		t.Errorf("the finish: %+v, %v", got, err)
	}
}

func TestTheClientAnswersForAClusterOfLevel1(t *testing.T) {
	down := always(t, 0, nil)
	old := level1Node(t, down, false)
	want := []api.NodeRelease{{ID: 1, Address: old, Up: true, MinLevel: 1, MaxLevel: 1}, {ID: 2, Address: down, MinLevel: 1, MaxLevel: 1}}
	got, err := dial(t, old).Upgrade(t.Context())
	if err != nil || got.State != api.UpgradeBlocked || got.Level != 1 || got.Target != 2 || !slices.Equal(got.Nodes, want) {
		t.Errorf("the status: %+v, %v", got, err)
	}
	got, err = dial(t, old).FinishUpgrade(t.Context(), false)
	if !errors.Is(err, ErrRefused) || len(got.Blockers) != 2 || got.Raised {
		t.Errorf("the finish: %+v, %v", got, err)
	}
}

func TestSilenceDoesNotPassForLevel1(t *testing.T) {
	dead := always(t, 0, nil)
	newer := fakeNode(t, func(r *http.Request) (int, any) {
		if r.URL.Path == "/v1/status" {
			return http.StatusOK, api.Status{Level: 2, Nodes: []api.Node{{ID: 1, Address: dead}}}
		}
		return 0, nil
	})
	for name, address := range map[string]string{"a dead node": dead, "a newer node that drops the call": newer} {
		if got, err := dial(t, address).Upgrade(t.Context()); !errors.Is(err, ErrUnreachable) {
			t.Errorf("%s: %+v, %v", name, got, err)
		}
	}
}

func TestACallThatLevel1LacksNamesTheUpgrade(t *testing.T) {
	old := level1Node(t, always(t, 0, nil), false)
	c, ctx := dial(t, old), t.Context()
	for name, err := range map[string]error{
		"a loss":           errorOf(c.AcceptLoss(ctx, api.LossRequest{})),
		"receivers":        errorOf(c.Drain(ctx, 1, api.JobOptions{To: []int32{2}})),
		"a rack":           errorOf(c.DrainRack(ctx, "a", api.JobOptions{})),
		"a rack's status":  errorOf(c.RackDrainStatus(ctx, "a")),
		"several removals": errorOf(c.RemoveNodes(ctx, []int32{1, 2}, false)),
		"several topics":   errorOf(c.AlterTopics(ctx, []string{"a", "b"}, TopicOptions{Replicas: 2})),
	} {
		if !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), "ebb upgrade finish") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func errorOf[T any](_ T, err error) error { return err }

func TestAFieldThatLevel1LacksGoesToANewerNode(t *testing.T) {
	old := level1Node(t, always(t, http.StatusOK, []api.Job{{Node: 2, State: api.JobRunning}}), true)
	if got, err := dial(t, old).DrainRack(t.Context(), "a", api.JobOptions{}); err != nil || len(got) != 1 {
		t.Errorf("%+v, %v", got, err)
	}
}
