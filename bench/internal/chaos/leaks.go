package chaos

import (
	"context"
	"errors"
	"fmt"

	"github.com/ebb/ebb/internal/await"
)

// holdings is what a node at rest keeps hold of.
type holdings struct {
	goroutines, files int
	resident          int64
}

// A node that has worked keeps connections, the groups' partitions, caches and
// memtables that a fresh one lacks. The allowance for them is fixed, so
// whatever leaks with each fault, drain or topic passes it in a long run.
const (
	spareGoroutines = 100
	spareFiles      = 60
	spareResident   = 400 << 20
)

func (h holdings) String() string {
	return fmt.Sprintf("%d goroutines, %d open files, %d MiB resident", h.goroutines, h.files, h.resident>>20)
}

func (h holdings) leaks(fresh holdings) bool {
	return h.goroutines > fresh.goroutines+spareGoroutines || h.files > fresh.files+spareFiles || h.resident > fresh.resident+spareResident
}

// mostHeld takes each figure from the node where it is highest.
func (r *run) mostHeld(ctx context.Context) (most holdings, err error) {
	for _, n := range r.cluster.Nodes() {
		goroutines, metricErr := n.Metric(ctx, "go_goroutines")
		usage, usageErr := n.Process().Usage()
		most = holdings{max(most.goroutines, int(goroutines)), max(most.files, usage.OpenFiles), max(most.resident, usage.Resident)}
		err = errors.Join(err, metricErr, usageErr)
	}
	return most, err
}

// checkLeaks needs the clients gone and their topic deleted.
func (r *run) checkLeaks(ctx context.Context, fresh holdings) error {
	return await.Until(ctx, func() error {
		if err := r.recovered(ctx); err != nil {
			return await.Never(err)
		}
		now, err := r.mostHeld(ctx)
		if err != nil {
			return err
		}
		if now.leaks(fresh) {
			return fmt.Errorf("nodes at rest hold up to %v, and fresh ones held %v", now, fresh)
		}
		r.logf("no leak: up to %v (fresh: %v)", now, fresh)
		return nil
	})
}
