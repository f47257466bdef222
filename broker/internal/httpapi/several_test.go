package httpapi_test

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/ebb/ebb/broker"
	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
)

func TestWhatAnOldControllerWouldDropIsRefusedAtLevel1(t *testing.T) {
	t.Parallel()
	node := startAtLevel1(t, broker.Security{})
	// The controller, which is new here, would say that these do not exist. So the refusal is that of the node which takes the request.
	for _, r := range []struct{ method, path, body string }{
		{http.MethodPut, "/v1/drains/1", `{"to": [9]}`},
		{http.MethodPost, "/v1/drains", `{"nodes": [1], "to": [9]}`},
		{http.MethodPost, "/v1/replication-factor", `{"topics": ["x", "y"], "replicas": 1}`},
	} {
		got := call(t, node, r.method, r.path, r.body)
		if got.status != http.StatusConflict || !strings.Contains(string(got.body), "needs cluster level 2") {
			t.Errorf("%v: %d %s", r, got.status, got.body)
		}
	}
}

func TestADryRunInTheQueryChangesNothing(t *testing.T) {
	t.Parallel()
	nodes, c := startCluster(t, 2)
	if got := call(t, nodes[0], http.MethodPut, "/v1/drains/2?dry_run=true", ""); got.status != http.StatusBadRequest {
		t.Errorf("%d %s", got.status, got.body)
	}
	if job := must(c.DrainStatus(t.Context(), 2))(t); job.State != api.JobNone {
		t.Errorf("the drain is %s", job.State)
	}
}

func TestARackIsNamedInThePlaceOfNodes(t *testing.T) {
	t.Parallel()
	nodes, c := startCluster(t, 1)
	if jobs := must(c.RackDrainStatus(t.Context(), rack))(t); len(jobs) != 1 || jobs[0].Node != 1 {
		t.Errorf("the rack has %+v", jobs)
	}
	if got := call(t, nodes[0], http.MethodPost, "/v1/drains", `{"rack": "a", "nodes": [1]}`); got.status != http.StatusBadRequest {
		t.Errorf("a rack and nodes: %d %s", got.status, got.body)
	}
	if got := call(t, nodes[0], http.MethodDelete, "/v1/drains", ""); got.status != http.StatusBadRequest {
		t.Errorf("a cancel without a rack: %d %s", got.status, got.body)
	}
}

func TestTheStatusDoesNotExpectRemovedNodesBack(t *testing.T) {
	t.Parallel()
	nodes, c := startCluster(t, 4)
	ctx := t.Context()
	check(t, c.CreateTopic(ctx, "everywhere", client.TopicOptions{Replicas: 4}))
	check(t, nodes[3].Close())
	await.Eventually(t, "node 4 is fenced", func() bool {
		status, err := c.Status(ctx)
		return err == nil && status.Controller > 0 && !status.Nodes[3].Up
	})
	if _, err := c.RemoveNodes(ctx, []int32{4, 1}, true); !errors.Is(err, client.ErrRefused) {
		t.Fatalf("the removal of a node that is in use: %v", err)
	}
	must(c.RemoveNode(ctx, 4, true))(t)
	problems := must(c.Status(ctx))(t).Problems
	saysRemoved := func(p api.Problem) bool { return strings.Contains(p.Message, "after the removal of node 4") }
	if !slices.ContainsFunc(problems, saysRemoved) {
		t.Errorf("the problems are %+v", problems)
	}
}
