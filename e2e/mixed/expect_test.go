//go:build mixed

package mixed

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/e2e/e2etest"
)

// The released controller knows no ids, drops a condition, and takes a start that has passed. The node that is asked makes up for it.
func TestAnActionNamesItsJobUnderAReleasedController(t *testing.T) {
	ctx := e2etest.Context(t)
	cluster := e2etest.New(t, testbed.Options{Nodes: 3})
	for _, n := range cluster.Nodes() {
		n.Binary = previous
	}
	e2etest.Must(t, cluster.StartAll(ctx))
	ours, err := cluster.Add(ctx) // The three votes are taken, so it is never the controller.
	e2etest.Must(t, err)
	c, err := client.New(client.Config{Brokers: []string{ours.Address()}})
	e2etest.Must(t, err)
	defer c.Close()
	must := func(job api.Job, err error) api.Job {
		t.Helper()
		e2etest.Must(t, err)
		return job
	}
	fails := func(err, kind error, words string) {
		t.Helper()
		if !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
			t.Errorf("want %v that says %q, got %v", kind, words, err)
		}
	}
	nextWeek := api.JobOptions{At: time.Now().Add(7 * 24 * time.Hour), MaxLatency: "50ms"}

	_, err = c.Drain(ctx, 4, api.JobOptions{At: time.Now().Add(-time.Hour)})
	fails(err, client.ErrInvalid, "has passed")

	for range 20 {
		seen := must(c.Drain(ctx, 4, nextWeek))
		var steering sync.WaitGroup
		steering.Go(func() {
			if _, err := c.Drain(ctx, 4, api.JobOptions{Rate: "1KiB/s", Expect: client.Expect(seen)}); err != nil {
				fails(err, client.ErrRefused, "the drain")
			}
		})
		_, err := c.CancelJobs(ctx, api.KindDrain, client.Expect(seen))
		steering.Wait()
		e2etest.Must(t, err)
		if job := must(c.DrainStatus(ctx, 4)); job.ID != seen.ID || job.State != api.JobCancelled || !job.Receipt.NeverStarted {
			t.Fatalf("after the cancel of drain %d: %+v", seen.ID, job)
		}
	}

	scheduled := must(c.Drain(ctx, 4, nextWeek))
	steered := must(c.Drain(ctx, 4, api.JobOptions{At: time.Now(), Expect: client.Expect(scheduled)}))
	if steered.ID != scheduled.ID || steered.MaxLatencySeconds != 0.05 {
		t.Errorf("drain %d has become %+v", scheduled.ID, steered)
	}
	must(c.WaitDrain(ctx, 4, nil))
	_, err = c.CancelJobs(ctx, api.KindDrain, client.Expect(scheduled))
	fails(err, client.ErrRefused, "has finished")
	if job := must(c.DrainStatus(ctx, 4)); !job.SafeToStop {
		t.Errorf("the node is back in service: %+v", job)
	}
	controller, err := cluster.Controller(ctx)
	e2etest.Must(t, err)
	if controller.Binary != previous {
		t.Error("the controller is not of the released program, so this has shown nothing")
	}
}
