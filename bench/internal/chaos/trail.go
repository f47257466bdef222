package chaos

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
)

const (
	// changeEvery keeps a round's changes within the 2,000 that the audit trail holds.
	changeEvery = 500 * time.Millisecond
	// answeredWithin is how long a node holds an answer back for the trail. A quicker answer promises that the trail has the change.
	answeredWithin = time.Second
)

// changer keeps changing a quota that binds nobody, each time to another rate.
type changer struct {
	clientID string
	stop     func()
	// promised has the rates that the trail must have. It may be read after stop.
	promised []string
}

// startChanger adds one, unless the round has it or the cluster's level is too low.
func (r *run) startChanger(ctx context.Context, round int) {
	if r.mixed || r.load.changer != nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	c := &changer{clientID: fmt.Sprint("nobody-", round), stop: func() {
		cancel()
		running.Wait()
	}}
	r.load.changer = c
	r.load.closers = append(r.load.closers, c.stop)
	changes := 0
	running.Go(func() {
		await.Every(ctx, changeEvery, func() {
			changes++
			rate := fmt.Sprintf("%dMiB/s", changes)
			began := time.Now()
			_, err := r.cluster.Client().SetQuota(ctx, api.QuotaChange{ClientID: c.clientID, Produce: &rate})
			if err == nil && time.Since(began) < answeredWithin {
				c.promised = append(c.promised, rate)
			}
		})
	})
}

// checkTrail wants the audit trail to have every change that was promised, whichever node made it and whatever became of that.
func (r *run) checkTrail(ctx context.Context) error {
	c := r.load.changer
	if c == nil {
		return nil
	}
	c.stop()
	var entries []api.AuditEntry
	err := await.Until(ctx, func() (err error) {
		entries, err = r.cluster.Client().Audit(ctx)
		return err
	})
	if err != nil {
		return err
	}
	done := map[string]bool{}
	for _, e := range entries {
		if e.Outcome == api.AuditDone {
			done[e.Detail] = true
		}
	}
	for _, rate := range c.promised {
		if change := fmt.Sprintf("client_id=%s produce=%s", c.clientID, rate); !done[change] {
			return fmt.Errorf("the audit trail lacks the change to %s", change)
		}
	}
	r.logf("the audit trail has all %d changes", len(c.promised))
	return nil
}
