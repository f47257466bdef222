package httpapi_test

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ebb/ebb/broker"
	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
)

// atEachLevel gives a test two nodes, of which the second can be drained.
func atEachLevel(t *testing.T, test func(*testing.T, *broker.Node, *client.Client)) {
	t.Parallel()
	t.Run("level 2", func(t *testing.T) {
		nodes, c := startCluster(t, 2)
		test(t, nodes[0], c)
	})
	t.Run("level 1", func(t *testing.T) {
		node := startAtLevel1(t, broker.Security{})
		seeds := []string{node.Addr()}
		second := must(broker.Start(t.Context(), broker.Config{
			DataDir: t.TempDir(), Listen: "127.0.0.1:0", Join: seeds, MaxDisk: 1 << 30, Logger: slog.New(slog.DiscardHandler),
		}))(t)
		defer second.Close()
		c := must(client.New(client.Config{Brokers: seeds}))(t)
		defer c.Close()
		must(c.WaitHealthy(t.Context(), 2, nil))(t)
		test(t, node, c)
	})
}

func nextWeek() api.JobOptions {
	return api.JobOptions{At: time.Now().Add(7 * 24 * time.Hour), AcceptFewerRacks: true}
}

func TestAnActionIsRefusedOnceItsJobHasChanged(t *testing.T) {
	atEachLevel(t, func(t *testing.T, _ *broker.Node, c *client.Client) {
		ctx := t.Context()
		refused := func(seen api.Job, words string) {
			t.Helper()
			before := must(c.DrainStatus(ctx, 2))(t)
			_, steerErr := c.Drain(ctx, 2, api.JobOptions{Rate: "1KiB/s", Expect: client.Expect(seen)})
			_, cancelErr := c.CancelJobs(ctx, api.KindDrain, client.Expect(seen))
			for _, err := range []error{steerErr, cancelErr} {
				if !errors.Is(err, client.ErrRefused) || !strings.Contains(err.Error(), words) {
					t.Errorf("want a refusal that says %q, got %v", words, err)
				}
			}
			if after := must(c.DrainStatus(ctx, 2))(t); after.ID != before.ID || after.State != before.State {
				t.Errorf("drain %d, %s, has become drain %d, %s", before.ID, before.State, after.ID, after.State)
			}
		}
		none, start := must(c.DrainStatus(ctx, 2))(t), nextWeek()
		start.Expect = client.Expect(none)
		scheduled := must(c.Drain(ctx, 2, start))(t)
		refused(none, "has been declared")
		paused := must(c.Drain(ctx, 2, api.JobOptions{Paused: new(true), Expect: client.Expect(scheduled)}))(t)
		refused(scheduled, "has been paused")
		cancelled := must(c.CancelJobs(ctx, api.KindDrain, client.Expect(paused)))(t)[0]
		refused(paused, "has been cancelled")
		if !cancelled.Receipt.NeverStarted || !cancelled.StartsAt.Equal(start.At) {
			t.Errorf("the drain was to start at %v, and its receipt is %+v", cancelled.StartsAt, cancelled.Receipt)
		}

		second := must(c.Drain(ctx, 2, nextWeek()))(t)
		refused(scheduled, "has been declared")
		must(c.Drain(ctx, 2, api.JobOptions{At: time.Now()}))(t)
		must(c.WaitDrain(ctx, 2, nil))(t)
		refused(second, "has finished")
	})
}

func TestARateThatRacesWithACancelNeverStartsADrain(t *testing.T) {
	atEachLevel(t, func(t *testing.T, _ *broker.Node, c *client.Client) {
		ctx := t.Context()
		for range 30 {
			seen := must(c.Drain(ctx, 2, nextWeek()))(t)
			var steering sync.WaitGroup
			steering.Go(func() {
				_, err := c.Drain(ctx, 2, api.JobOptions{Rate: "1KiB/s", AcceptFewerRacks: true, Expect: client.Expect(seen)})
				if err != nil && !errors.Is(err, client.ErrRefused) {
					t.Error(err)
				}
			})
			_, err := c.CancelDrain(ctx, 2)
			steering.Wait()
			check(t, err)
			if job := must(c.DrainStatus(ctx, 2))(t); job.ID != seen.ID || job.State != api.JobCancelled {
				t.Fatalf("after the cancel of drain %d, drain %d is %s", seen.ID, job.ID, job.State)
			}
		}
	})
}

func TestBadRequestsForJobsAreExplained(t *testing.T) {
	atEachLevel(t, func(t *testing.T, node *broker.Node, c *client.Client) {
		past := fmt.Sprintf(`"at": %q`, time.Now().Add(-time.Hour).Format(time.RFC3339))
		for _, r := range []struct {
			route, body string
			status      int
			words       string
		}{
			{"PUT /v1/drains/2", past, http.StatusBadRequest, "has passed"},
			{"PUT /v1/rebalance", past + `, "dry_run": true`, http.StatusBadRequest, "has passed"},
			{"POST /v1/drains", past + `, "nodes": [2]`, http.StatusBadRequest, "has passed"},
			{"PUT /v1/drains/2", `"within": "0s"`, http.StatusBadRequest, "nothing finishes in no time"},
			{"PUT /v1/drains/2", `"expect": []`, http.StatusBadRequest, "names no job"},
			{"PUT /v1/drains/2", `"expect": [{"node": 2, "state": "planned"}]`, http.StatusBadRequest, "cannot be expected"},
			{"PUT /v1/drains/2", `"expect": [{"node": 2, "state": "running"}]`, http.StatusBadRequest, "needs its id"},
			{"PUT /v1/drains/2", `"expect": [{"node": 1, "state": "none"}]`, http.StatusConflict, "node 2 is not among"},
			{"POST /v1/cancellations", `"kind": "drain"`, http.StatusBadRequest, "name the jobs"},
			{"POST /v1/cancellations", `"kind": "repair", "expect": [{"state": "none"}]`, http.StatusBadRequest, "only a drain or a rebalance"},
			{"POST /v1/cancellations", `"kind": "drain", "expect": [{"node": 9, "state": "none"}]`, http.StatusNotFound, "no node 9"},
			{"POST /v1/cancellations", `"kind": "rebalance", "expect": [{"id": 99, "state": "running"}]`, http.StatusConflict, "no rebalance"},
		} {
			method, path, _ := strings.Cut(r.route, " ")
			if got := call(t, node, method, path, "{"+r.body+"}"); got.status != r.status || !strings.Contains(string(got.body), r.words) {
				t.Errorf("%v: %d %s", r, got.status, got.body)
			}
		}
		if job := must(c.DrainStatus(t.Context(), 2))(t); job.State != api.JobNone {
			t.Errorf("the drain is %s", job.State)
		}
	})
}
