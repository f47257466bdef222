package chaos

import (
	"context"
	"time"

	"github.com/ebb/ebb/bench/proxy"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
)

const (
	// At relayRate the copy of a compacted partition, which is the largest and so goes first, outlasts all the legs.
	relayRate = "512KiB/s"
	relayLegs = 2
	// A copy turns to another source after 2 s of trouble.
	legCopies, legIsCut = time.Second, 2500 * time.Millisecond
)

// startSlowDrain puts a new drain in the place of the one that is under way.
func startSlowDrain(ctx context.Context, r *run, f fault) error {
	if r.leaving != nil {
		if err := r.finishDrain(ctx); err != nil {
			return err
		}
	}
	return r.startDrain(ctx, int(f.victim.ID)-1, relayRate)
}

// relay cuts the drain's copies again and again, so that each is pieced together
// from replicas that have compacted and purged differently.
func relay(ctx context.Context, r *run, _ fault) (func() error, error) {
	for range relayLegs {
		if err := await.Sleep(ctx, legCopies); err != nil {
			return nil, err
		}
		heal := r.cluster.Network.Cut(proxy.Link{From: proxy.Any, To: proxy.Any, Channel: proxy.Copy})
		err := await.Sleep(ctx, legIsCut)
		heal()
		if err != nil {
			return nil, err
		}
	}
	return func() error { return nil }, await.Until(ctx, func() error {
		_, err := r.cluster.Client().Drain(ctx, r.leaving.ID, api.JobOptions{Rate: drainRate})
		return err
	})
}
